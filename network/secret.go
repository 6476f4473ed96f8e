package network

// A Secret is a value that the sandbox knows only by its placeholder. The gate
// swaps the two in the headers of requests that match To, over verified TLS.
type Secret struct {
	Name, Placeholder, Value string
	To                       []Rule
}
