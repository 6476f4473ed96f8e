package wire

// Signal names a signal, because the two ends may number them differently.
type Signal string

// The signals that sbx treats in its own way.
const (
	Interrupt Signal = "SIGINT"
	Terminate Signal = "SIGTERM"
	Hangup    Signal = "SIGHUP"
	Continue  Signal = "SIGCONT"
	Quit      Signal = "SIGQUIT"
	Resized   Signal = "SIGWINCH"
	Kill      Signal = "SIGKILL"
)

// Ends reports whether s is one of the usual ways to ask a program to end.
func (s Signal) Ends() bool {
	return s == Interrupt || s == Terminate || s == Hangup || s == Quit || s == Kill
}
