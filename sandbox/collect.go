package sandbox

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"

	"github.com/sbx-run/sbx/runtime"
)

const maxCollected = 16 << 20

// collection holds the files of Command.Collect open from the start, so that
// nothing the command puts in their place is ever read.
type collection map[string]*os.File

func newCollection(plan *runtime.Plan, variables []string) (collection, error) {
	c := collection{}
	for i, variable := range variables {
		if c[variable] != nil {
			continue
		}
		name := "collect-" + strconv.Itoa(i)
		file, err := os.Create(filepath.Join(plan.Scratch, name))
		if err != nil {
			return c, err
		}
		c[variable] = file
		plan.Env = append(plan.Env, variable+"="+plan.Inside(name))
	}
	return c, nil
}

func (c collection) read() (map[string][]byte, error) {
	contents := map[string][]byte{}
	for variable, file := range c {
		content, err := io.ReadAll(io.LimitReader(file, maxCollected+1))
		if err != nil {
			return nil, fmt.Errorf("read $%s: %w", variable, err)
		} else if len(content) > maxCollected {
			return nil, fmt.Errorf("the command wrote more than %d MiB to $%s", maxCollected>>20, variable)
		}
		contents[variable] = content
	}
	return contents, nil
}

func (c collection) close() {
	for _, file := range c {
		_ = file.Close()
	}
}
