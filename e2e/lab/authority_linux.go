package lab

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha1"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/binary"
	"encoding/pem"
	"errors"
	"net"
	"time"
)

const (
	// Bundle is the system's trust store, with the lab's authority added.
	Bundle = "/etc/ssl/certs/ca-certificates.crt"
	// CAFile holds the certificate of the lab's authority alone.
	CAFile = "/etc/ssl/certs/lab.pem"
)

type authority struct{ root tls.Certificate }

func newAuthority() (*authority, error) {
	root, err := issue(&x509.Certificate{
		Subject: pkix.Name{CommonName: "sbx lab"}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}, nil)
	if err != nil {
		return nil, err
	}
	text := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Leaf.Raw})
	return &authority{root}, errors.Join(
		appendFile(Bundle, text),
		replaceFile(CAFile, string(text)),
		replaceFile("/etc/ssl/certs/java/cacerts", string(javaKeyStore(root.Leaf.Raw))),
	)
}

// Certificate issues a server certificate for names and addresses that the whole lab trusts.
func (a *authority) Certificate(names ...string) (tls.Certificate, error) {
	template := &x509.Certificate{KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}}
	template.Subject.CommonName = "lab server"
	for _, name := range names {
		if addr := net.ParseIP(name); addr != nil {
			template.IPAddresses = append(template.IPAddresses, addr)
		} else {
			template.DNSNames = append(template.DNSNames, name)
		}
	}
	return issue(template, &a.root)
}

// issue signs template with issuer, or with its own key if there is none.
func issue(template *x509.Certificate, issuer *tls.Certificate) (tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return tls.Certificate{}, err
	}
	if issuer == nil {
		issuer = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().AddDate(0, 0, 7)
	der, err := x509.CreateCertificate(rand.Reader, template, issuer.Leaf, key.Public(), issuer.PrivateKey)
	if err != nil {
		return tls.Certificate{}, err
	}
	leaf, err := x509.ParseCertificate(der)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}, err
}

// javaKeyStore is a JKS file that trusts one certificate. Starting keytool
// would cost each lab a second.
func javaKeyStore(der []byte) []byte {
	const magic, version, entries, trustedCertificate = 0xfeedfeed, 2, 1, 2
	be := binary.BigEndian
	text := func(b []byte, s string) []byte { return append(be.AppendUint16(b, uint16(len(s))), s...) }
	var store, salt []byte
	for _, word := range []uint32{magic, version, entries, trustedCertificate} {
		store = be.AppendUint32(store, word)
	}
	store = be.AppendUint64(text(store, "lab"), uint64(time.Now().UnixMilli()))
	store = append(be.AppendUint32(text(store, "X.509"), uint32(len(der))), der...)
	for _, c := range "changeit" {
		salt = be.AppendUint16(salt, uint16(c))
	}
	sum := sha1.Sum(append(append(salt, "Mighty Aphrodite"...), store...))
	return append(store, sum[:]...)
}
