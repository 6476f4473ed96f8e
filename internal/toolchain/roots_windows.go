package toolchain

import (
	"encoding/pem"
	"fmt"
	"unsafe"

	"golang.org/x/sys/windows"
)

func systemRoots() ([]byte, error) {
	store, err := windows.CertOpenSystemStore(0, windows.StringToUTF16Ptr("ROOT"))
	if err != nil {
		return nil, fmt.Errorf("open the system's root certificates: %w", err)
	}
	defer windows.CertCloseStore(store, 0) //nolint:errcheck // only read
	var roots []byte
	var cert *windows.CertContext
	for {
		// The call frees the previous certificate, and fails after the last.
		if cert, _ = windows.CertEnumCertificatesInStore(store, cert); cert == nil {
			return roots, nil
		}
		roots = append(roots, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: unsafe.Slice(cert.EncodedCert, cert.Length)})...)
	}
}
