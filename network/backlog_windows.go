package network

import "net"

// hasWaiting cannot tell on Windows, where an Accept that is under way takes a connection at once.
func hasWaiting(*net.TCPListener) bool { return false }
