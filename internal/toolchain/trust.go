package toolchain

import (
	"bytes"
	"crypto/sha1"
	"encoding/base64"
	"encoding/binary"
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
	// npm ignores Node's store once it has a cafile. It parses that for every
	// connection, so only replace one that is there.
	for _, file := range []string{"/etc/npmrc", "/usr/etc/npmrc", "/usr/local/etc/npmrc"} {
		if readNpmrc(file)["cafile"] != "" {
			s.Env["NPM_CONFIG_CAFILE"] = bundle
		}
	}
	return s
}

// inside names a generated file. Forward slashes suit Windows's tools as well,
// and a Linux container on a Windows host.
func inside(dir, name string) string { return path.Join(filepath.ToSlash(dir), name) }

const (
	beginCertificate = "-----BEGIN CERTIFICATE-----"
	endCertificate   = "-----END CERTIFICATE-----"
	byteOrderMark    = "\uFEFF"
)

type certificate struct{ base64, der []byte }

// certificates finds the certificates in PEM text, without parsing them.
// Anything else, such as a private key kept in the same file, is left behind.
// Keeping their text is much faster than a round trip through encoding/pem.
func certificates(text []byte) []certificate {
	var certs []certificate
	for _, block := range bytes.Split(text, []byte(beginCertificate))[1:] {
		body, _, closed := bytes.Cut(block, []byte(endCertificate))
		// The decoder skips line ends, but not the blanks that pasting leaves.
		for _, blank := range []string{"\r", " ", "\t"} {
			if bytes.Contains(body, []byte(blank)) {
				body = bytes.ReplaceAll(body, []byte(blank), nil)
			}
		}
		if der, err := base64.StdEncoding.AppendDecode(nil, body); closed && err == nil && len(der) > 0 {
			certs = append(certs, certificate{bytes.TrimSpace(body), der})
		}
	}
	return certs
}

func encodePEM(certs []certificate) []byte {
	out := make([]byte, 0, 2048*len(certs))
	for _, cert := range certs {
		out = append(out, beginCertificate+"\n"...)
		out = append(out, cert.base64...)
		out = append(out, "\n"+endCertificate+"\n"...)
	}
	return out
}

// encodeJKS writes a Java key store of trusted certificates. Every JVM reads
// this format without a password, which is not so for PKCS #12.
func encodeJKS(certs []certificate) []byte {
	const magic, version, trustedCertificate = 0xFEEDFEED, 2, 2
	be := binary.BigEndian
	out := make([]byte, 0, 1536*len(certs))
	text := func(s string) { out = append(be.AppendUint16(out, uint16(len(s))), s...) }
	out = be.AppendUint32(be.AppendUint32(be.AppendUint32(out, magic), version), uint32(len(certs)))
	for i, cert := range certs {
		out = be.AppendUint32(out, trustedCertificate)
		text("root-" + strconv.Itoa(i))
		out = be.AppendUint64(out, 0) // creation time
		text("X.509")
		out = append(be.AppendUint32(out, uint32(len(cert.der))), cert.der...)
	}
	// The checksum covers Java's customary password, in UTF-16, and a fixed phrase.
	sum := sha1.New()
	sum.Write([]byte("\x00c\x00h\x00a\x00n\x00g\x00e\x00i\x00t" + "Mighty Aphrodite"))
	sum.Write(out)
	return sum.Sum(out)
}
