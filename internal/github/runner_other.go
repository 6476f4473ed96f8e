//go:build !linux

package github

import "os"

// Only Linux lets a process reach another's pipes.
func openLogPipes() ([]*os.File, error) { return nil, nil }

func runnerHome() string { return "" }
