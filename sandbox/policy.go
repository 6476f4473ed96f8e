package sandbox

import (
	"fmt"
	"os"
	"strings"

	"github.com/sbx-run/sbx/internal/toolchain"
	"github.com/sbx-run/sbx/network"
	"github.com/sbx-run/sbx/profiles"
	"github.com/sbx-run/sbx/runtime"
)

// snapshot is a policy that nothing changes. A command keeps the one it started with.
type snapshot struct {
	policy profiles.Policy
	digest string
	// tainted is what commands could write under earlier policies.
	tainted []string
}

func (s *Sandbox) freeze(policy profiles.Policy) (snapshot, error) {
	policy = policy.Clone()
	digest, err := policy.Digest(s.roots) // which validates it
	return snapshot{policy: policy, digest: digest}, err
}

func (s *Sandbox) snapshot() snapshot {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.current
}

// Policy returns a copy of the current policy.
func (s *Sandbox) Policy() profiles.Policy { return s.snapshot().policy.Clone() }

// Digest returns the SHA-256 of the current policy, in hexadecimal.
func (s *Sandbox) Digest() string { return s.snapshot().digest }

// WiderError refuses a policy that allows more than the one it would replace.
type WiderError struct {
	// Additions says, in words, what it allows beyond that one.
	Additions []string
}

func (e *WiderError) Error() string {
	return "the new policy is wider: " + strings.Join(e.Additions, "; ")
}

// StaleDigestError refuses a change that was meant for another policy.
type StaleDigestError struct{ Expected, Current string }

func (e *StaleDigestError) Error() string {
	return fmt.Sprintf("the policy's digest is %s, not %s", e.Current, e.Expected)
}

// Replace sets the policy for later commands, unless it is wider in any field,
// which is a [*WiderError]. It returns the new digest.
func (s *Sandbox) Replace(policy profiles.Policy) (string, error) {
	return s.update(func(now snapshot) (profiles.Policy, error) {
		credentials := toolchain.Credentials(toolchain.Host{Home: s.roots.Home, Getenv: os.Getenv})
		additions, err := s.canonical(policy).Wider(s.canonical(now.policy), s.roots, s.canonical(profiles.Policy{Hide: credentials}).Hide...)
		if err == nil && len(additions) > 0 {
			err = &WiderError{additions}
		}
		return policy, err
	})
}

// canonical follows the links in a policy's paths, since a link below a granted
// path can lead anywhere.
func (s *Sandbox) canonical(policy profiles.Policy) profiles.Policy {
	policy = policy.Clone()
	home := []string{policy.Home}
	for _, paths := range [][]string{policy.Read, policy.Write, policy.Hide, policy.Sockets, home} {
		for i, path := range paths {
			if resolved, _, err := runtime.ResolvePath(s.roots.Abs(path)); err == nil && path != "" {
				paths[i] = resolved
			}
		}
	}
	policy.Home = home[0]
	return policy
}

// Widen is Replace with the caller's authority to allow more. digest names the
// policy that the caller compared with; any other is a [*StaleDigestError].
func (s *Sandbox) Widen(digest string, policy profiles.Policy) (string, error) {
	return s.update(func(now snapshot) (profiles.Policy, error) { return policy, now.expect(digest) })
}

// Grant allows one more destination for later commands, if the policy still
// has this digest; any other is a [*StaleDigestError]. It returns the new digest.
func (s *Sandbox) Grant(digest, rule string) (string, error) {
	parsed, err := network.ParseRule(rule)
	if err != nil {
		return "", err
	}
	return s.update(func(now snapshot) (profiles.Policy, error) {
		return now.policy.Merge(profiles.Policy{Allow: []string{parsed.String()}}), now.expect(digest)
	})
}

func (now snapshot) expect(digest string) error {
	if !strings.EqualFold(digest, now.digest) {
		return &StaleDigestError{Expected: digest, Current: now.digest}
	}
	return nil
}

// update checks and changes the policy in one step.
func (s *Sandbox) update(change func(now snapshot) (profiles.Policy, error)) (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	policy, err := change(s.current)
	if err != nil {
		return "", err
	}
	next, err := s.freeze(policy)
	if err != nil {
		return "", err
	}
	next.tainted = runtime.Request{Policy: s.current.policy, Roots: s.roots, Tainted: s.current.tainted}.Untrusted()
	s.current = next
	return next.digest, nil
}
