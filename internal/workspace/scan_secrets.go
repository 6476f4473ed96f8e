package workspace

import (
	"path/filepath"
	"strings"
)

// scanSecrets hides or redacts files with a secret's name, and what such links lead to.
func (s *scanner) scanSecrets(found []node) {
	var files []node
	for _, n := range found {
		if isLink(n.mode) {
			r := resolve(s.Root, n.path)
			if r.err != nil || !s.inArea(r.end) {
				continue
			}
			n.path, n.mode = r.end, r.mode
		}
		files = append(files, n)
	}
	s.conceal(files, whySecret)
	for _, n := range found {
		// Without its link, the next run would not know the target for a secret.
		if !isLink(n.mode) {
			continue
		}
		if e, ok := s.restrictions[resolve(s.Root, n.path).end]; ok && e.Kind != ReadOnly {
			s.follow(n.path, whySecret)
		}
	}
}

// conceal hides or redacts each file whose content git does not have.
func (s *scanner) conceal(files []node, why string) {
	staged := s.stagedBlobs(files)
	for _, n := range files {
		// Password managers serve .env through a named pipe.
		if n.mode.IsDir() || s.shown(n.path) {
			continue
		}
		redactable := n.name == ".npmrc" || n.name == ".pypirc"
		if !redactable && len(staged[n.path]) == 0 {
			s.hide(n.path, why)
			continue
		}
		text, err := readSmall(n.path)
		switch {
		case err == nil && isStaged(staged[n.path], text):
		case err != nil, !redactable, strings.Contains(text, "\x00"): // UTF-16 would defeat redaction
			s.hide(n.path, why)
		default:
			if clean := redactTracked(text, staged[n.path]); clean != text {
				s.restrict(Entry{Path: n.path, Kind: Redacted, Content: []byte(clean), Why: whyTokens})
			}
		}
	}
}

// stagedBlobs looks up each file in the index of the nearest repository.
func (s *scanner) stagedBlobs(files []node) map[string][]blob {
	wanted := map[repository]map[string]string{} // name in the index to path
	for _, n := range files {
		for tree := range ancestors(n.path) {
			if repo, ok := s.repositories[tree]; ok {
				if wanted[repo] == nil {
					wanted[repo] = map[string]string{}
				}
				wanted[repo][filepath.ToSlash(strings.TrimPrefix(n.path[len(tree):], separator))] = n.path
				break
			}
		}
	}
	staged := map[string][]blob{}
	for repo, paths := range wanted {
		const maxBlobs = 64
		var nameless []blob
		// An index that cannot be read vouches for nothing more, and its files stay hidden.
		_ = repo.readIndex(func(e indexEntry) {
			if len(e.name) == 0 && len(nameless) < maxBlobs {
				nameless = append(nameless, blob{string(e.hash), int(e.size)})
			} else if path, ok := paths[string(e.name)]; ok && len(staged[path]) < maxBlobs {
				staged[path] = append(append(staged[path], blob{string(e.hash), int(e.size)}), nameless...)
			}
		})
	}
	return staged
}
