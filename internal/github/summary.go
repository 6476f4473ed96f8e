package github

import (
	"fmt"
	"os"
)

// summaryBudget is half of GitHub's limit, above which it drops a step's whole
// summary. The rest is for the step's other writers, and for runs that end together.
const summaryBudget = 512 << 10

// AddSummary appends Markdown to the step's summary, if it has one.
func AddSummary(markdown string) error {
	name := os.Getenv(summaryVariable)
	if name == "" {
		return nil
	}
	if info, err := os.Stat(name); err == nil && info.Size()+int64(len(markdown)) > summaryBudget {
		return fmt.Errorf("it would grow beyond %d KiB", summaryBudget>>10)
	}
	return appendTo(summaryVariable, "\n"+markdown)
}
