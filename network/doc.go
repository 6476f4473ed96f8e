// Package network is the gate: the one way out of a sandbox.
//
// A [Gate] accepts CONNECT, plain HTTP and SOCKS5 on one port, and direct
// connections behind a DNS stub. Whatever its front end, a connection takes the
// same steps: parse the name, match the rules, resolve, guard the address, dial
// that address, record an [Event]. For hosts with a method rule or a secret the
// gate terminates TLS and judges each request.
//
// The resolver, the dialer and the forbidden addresses are inputs. The package
// knows nothing of engines, and does no work until it is used.
package network
