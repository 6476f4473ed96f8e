package toolchain

import (
	"bytes"
	"crypto/sha1" //nolint:gosec // the JKS format's checksum
	"encoding/binary"
	"encoding/pem"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/sbx-run/sbx/internal/hint"
)

// Setup configures the tools inside a sandbox.
type Setup struct {
	Files map[string][]byte // by name, to appear in the directory that the Setup was made for
	Env   map[string]string
}

// bundleVariables each replace some client's trust store with a PEM file.
var bundleVariables = []string{
	"SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "REQUESTS_CA_BUNDLE", "PIP_CERT", "CARGO_HTTP_CAINFO",
	"NIX_SSL_CERT_FILE", "AWS_CA_BUNDLE", "DENO_CERT",
}

// nodeExtraRoots adds to Node's store. Every Node process parses the file, so
// it does not get the whole bundle.
const nodeExtraRoots = "NODE_EXTRA_CA_CERTS"

// Roots returns the host's trust bundle as PEM: SSL_CERT_FILE, or else the
// system's. It is empty on a host that has none.
func (h Host) Roots() ([]byte, error) {
	if h.Getenv("SSL_CERT_FILE") == "" {
		return systemRoots()
	}
	return h.readRoots("SSL_CERT_FILE")
}

func (h Host) readRoots(variable string) ([]byte, error) {
	file := h.Getenv(variable)
	if err := h.checkSetting(h.resolver(), file); err != nil {
		return nil, fmt.Errorf("%s: %w", variable, err)
	}
	roots, err := os.ReadFile(file)
	if err != nil {
		return nil, hint.Errorf("correct or unset "+variable, "%s: %w", variable, err)
	}
	return roots, nil
}

// Trust makes the usual clients trust a run's CA besides roots, the host's
// bundle. Both are PEM. The files must appear inside the sandbox in dir.
func (h Host) Trust(ca, roots []byte, dir string) Setup {
	// Like Node, carry on without extra roots that cannot be read.
	nodeRoots, _ := h.readRoots(nodeExtraRoots)
	own := certificates(ca)
	all := slices.Concat(own, certificates(roots))
	bundle := inside(dir, "ca-bundle.pem")
	s := Setup{
		Files: map[string][]byte{
			"ca-bundle.pem":  encodePEM(all),
			"ca-node.pem":    encodePEM(slices.Concat(own, certificates(nodeRoots))),
			"truststore.jks": encodeJKS(all),
			"apt.conf":       []byte(`Acquire::https::CAInfo "` + bundle + "\";\n"),
			"wgetrc":         []byte("ca_certificate = " + bundle + "\n"),
		},
		Env: map[string]string{
			nodeExtraRoots:      inside(dir, "ca-node.pem"),
			"APT_CONFIG":        inside(dir, "apt.conf"),
			"SYSTEM_WGETRC":     inside(dir, "wgetrc"),
			"JAVA_TOOL_OPTIONS": `-Djavax.net.ssl.trustStore="` + inside(dir, "truststore.jks") + `" -Djavax.net.ssl.trustStoreType=JKS`,
		},
	}
	for _, name := range bundleVariables {
		s.Env[name] = bundle
	}
	return s
}

// inside names a generated file. Forward slashes suit Windows's tools as well,
// and a Linux container on a Windows host.
func inside(dir, name string) string { return path.Join(filepath.ToSlash(dir), name) }

// certificates returns the DER of each certificate, unparsed. Anything else,
// such as a private key kept in the same file, is left behind.
func certificates(text []byte) [][]byte {
	var certs [][]byte
	text = bytes.TrimPrefix(text, []byte(byteOrderMark))
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "CERTIFICATE" {
			certs = append(certs, block.Bytes)
		}
	}
	return certs
}

const byteOrderMark = "\uFEFF"

func encodePEM(certs [][]byte) []byte {
	var out bytes.Buffer
	out.Grow(2048 * len(certs))
	for _, der := range certs {
		_ = pem.Encode(&out, &pem.Block{Type: "CERTIFICATE", Bytes: der}) // a Buffer does not fail
	}
	return out.Bytes()
}

// encodeJKS writes a Java key store of trusted certificates. Every JVM reads
// this format without a password, which is not so for PKCS #12.
func encodeJKS(certs [][]byte) []byte {
	const magic, version, trustedCertificate = 0xFEEDFEED, 2, 2
	be := binary.BigEndian
	out := make([]byte, 0, 1536*len(certs))
	text := func(s string) { out = append(be.AppendUint16(out, uint16(len(s))), s...) }
	out = be.AppendUint32(be.AppendUint32(be.AppendUint32(out, magic), version), uint32(len(certs)))
	for i, der := range certs {
		out = be.AppendUint32(out, trustedCertificate)
		text("root-" + strconv.Itoa(i))
		out = be.AppendUint64(out, 0) // creation time
		text("X.509")
		out = append(be.AppendUint32(out, uint32(len(der))), der...)
	}
	// The checksum covers Java's customary password, in UTF-16, and a fixed phrase.
	sum := sha1.New() //nolint:gosec // as above
	sum.Write([]byte("\x00c\x00h\x00a\x00n\x00g\x00e\x00i\x00t" + "Mighty Aphrodite"))
	sum.Write(out)
	return sum.Sum(out)
}
