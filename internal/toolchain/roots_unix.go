//go:build !windows

package toolchain

import (
	"errors"
	"io/fs"
	"os"
)

func systemRoots() ([]byte, error) {
	for _, file := range []string{
		"/etc/ssl/certs/ca-certificates.crt",                // Debian, Alpine, Arch
		"/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", // Fedora, RHEL
		"/etc/ssl/ca-bundle.pem",                            // SUSE
		"/etc/ssl/cert.pem",                                 // macOS, BSD
	} {
		if roots, err := os.ReadFile(file); !errors.Is(err, fs.ErrNotExist) {
			return roots, err
		}
	}
	return nil, nil
}
