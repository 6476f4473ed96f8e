//go:build unix && !linux

package guest

// everyone is the command's process group. Without a PID namespace, -1 would
// be all of the user's processes.
func everyone(leader int) int { return -leader }

func lendSockets() {}
