package cli

import (
	"strings"

	"github.com/sbx-run/sbx/internal/hint"
	"github.com/sbx-run/sbx/profiles"
)

// geminiSettings is what Gemini CLI's variables ask for.
type geminiSettings struct {
	engine, profile string
	policy          profiles.Policy
}

func readGemini(getenv func(string) string) (geminiSettings, error) {
	s := geminiSettings{policy: profiles.Policy{ProxyCommand: getenv("GEMINI_SANDBOX_PROXY_COMMAND")}}
	switch value := strings.ToLower(strings.TrimSpace(getenv("GEMINI_SANDBOX"))); value {
	case "docker", "podman":
		s.engine = value
	case "sandbox-exec":
		s.engine = "native"
	case "runsc":
		s.engine, s.policy.Runtime = "docker", value
	case "", "1", "true", "0", "false":
		// Nothing turns the sandbox off.
	default:
		return s, hint.Errorf("set it to docker, podman, runsc, sandbox-exec or true", "GEMINI_SANDBOX=%s names no engine of sbx", value)
	}
	if s.engine != "native" {
		s.policy.Image = getenv("GEMINI_SANDBOX_IMAGE")
	}
	s.profile = getenv("SEATBELT_PROFILE")
	if base, closed := strings.CutSuffix(s.profile, "-closed"); closed {
		s.profile = base + "-proxied"
	}
	if strings.ContainsAny(s.profile, `/\.`) {
		return s, hint.Errorf("name a file with --profile", "SEATBELT_PROFILE=%s is not a profile's name", s.profile)
	}
	return s, nil
}
