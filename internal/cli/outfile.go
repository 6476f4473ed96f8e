package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"

	"github.com/sbx-run/sbx/internal/hint"
	"github.com/sbx-run/sbx/network"
	"github.com/sbx-run/sbx/runtime"
	"github.com/sbx-run/sbx/sandbox"
)

// openOutput opens a file that sbx writes about a run, and makes it read-only
// to the command. It follows no link that a command could have planted.
func openOutput(config *sandbox.Config, name string, mode int) (*os.File, error) {
	path, err := filepath.Abs(name)
	if err != nil {
		return nil, err
	}
	req := runtime.Request{Policy: config.Policy}
	if req.Roots.Workspace, req.Roots.Home, err = runtime.CheckWorkspace(config.Workspace); err != nil {
		return nil, err
	}
	// Even one that stays in the workspace could lead to a git hook.
	canonical, links, err := runtime.ResolvePath(path)
	if err != nil {
		return nil, err
	}
	for _, link := range links {
		if req.Tools().Writable(link.Path) {
			return nil, hint.Errorf("remove the link, or name another file", "%s is a symbolic link that a sandbox could have made", link.Path)
		}
	}
	// Opening a named pipe would wait for ever.
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() && req.Tools().Writable(canonical) {
		return nil, hint.Errorf("remove it, or name another file", "%s is not a regular file", path)
	}
	file, err := os.OpenFile(path, os.O_CREATE|mode, 0o644)
	if err == nil {
		config.Protect = append(config.Protect, path)
	}
	return file, err
}

// inertJSON spells JSON so that a CI step can print it: with no #, it holds no
// workflow command.
type inertJSON struct{ io.Writer }

func (w inertJSON) Write(text []byte) (int, error) {
	_, err := w.Writer.Write(bytes.ReplaceAll(text, []byte("#"), []byte(`\u0023`)))
	return len(text), err
}

// auditLog appends one JSON line for each event. A nil auditLog does nothing.
type auditLog struct {
	file *os.File

	mu  sync.Mutex
	err error
}

func openAudit(config *sandbox.Config, name string) (*auditLog, error) {
	if name == "" {
		return nil, nil
	}
	file, err := openOutput(config, name, os.O_WRONLY|os.O_APPEND)
	if err != nil {
		return nil, fmt.Errorf("--audit: %w", err)
	}
	return &auditLog{file: file}, nil
}

func (a *auditLog) record(e network.Event) {
	if a == nil {
		return
	}
	if err := json.NewEncoder(inertJSON{a.file}).Encode(e); err != nil {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.err = err
	}
}

func (a *auditLog) close() error {
	if a == nil {
		return nil
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if err := a.file.Close(); a.err == nil {
		a.err = err
	}
	if a.err != nil {
		return fmt.Errorf("the audit log is incomplete: %w", a.err)
	}
	return nil
}
