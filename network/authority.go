package network

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"time"
)

// An Authority signs the certificates with which one run's gate terminates TLS.
// Its fields are exported only so that it can travel to a containerised gate.
type Authority struct {
	Cert []byte // DER
	Key  []byte // SEC 1 DER
}

// NewAuthority makes an authority with a fresh key. P-256 takes microseconds to
// generate, and every client accepts it.
func NewAuthority() (*Authority, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, fmt.Errorf("make the run's certificate authority: %w", err)
	}
	template := certificateFor("sbx run " + rand.Text()[:8])
	template.IsCA, template.MaxPathLenZero = true, true
	template.KeyUsage = x509.KeyUsageCertSign | x509.KeyUsageCRLSign
	var a Authority
	if a.Cert, err = x509.CreateCertificate(rand.Reader, template, template, key.Public(), key); err == nil {
		a.Key, err = x509.MarshalECPrivateKey(key)
	}
	if err != nil {
		return nil, fmt.Errorf("make the run's certificate authority: %w", err)
	}
	return &a, nil
}

// CertPEM returns the certificate for the sandbox to trust.
func (a *Authority) CertPEM() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: a.Cert})
}

// String keeps the key out of whatever prints a Config.
func (a *Authority) String() string { return "certificate authority" }

func certificateFor(commonName string) *x509.Certificate {
	const maxCommonName = 64
	now := time.Now()
	return &x509.Certificate{
		Subject:               pkix.Name{Organization: []string{"sbx"}, CommonName: commonName[:min(len(commonName), maxCommonName)]},
		NotBefore:             now.AddDate(0, 0, -1), // a virtual machine's clock may lag
		NotAfter:              now.AddDate(1, 0, 0),
		BasicConstraintsValid: true,
	}
}

// issue returns a server certificate for d's host.
func (a *Authority) issue(d destination) (*tls.Certificate, error) {
	parent, err := x509.ParseCertificate(a.Cert)
	if err != nil {
		return nil, err
	}
	signer, err := x509.ParseECPrivateKey(a.Key)
	if err != nil {
		return nil, err
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := certificateFor(d.host)
	template.KeyUsage = x509.KeyUsageDigitalSignature
	template.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}
	if d.addr.IsValid() {
		template.IPAddresses = []net.IP{d.addr.AsSlice()}
	} else {
		template.DNSNames = []string{d.host}
	}
	leaf, err := x509.CreateCertificate(rand.Reader, template, parent, key.Public(), signer)
	if err != nil {
		return nil, err
	}
	return &tls.Certificate{Certificate: [][]byte{leaf}, PrivateKey: key}, nil
}
