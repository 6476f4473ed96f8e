package network

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"sync/atomic"
)

// An identity is the certificate that the gate shows for one host.
type identity struct {
	certificate *tls.Certificate
	accepted    atomic.Bool // some client has sent a request under it
}

// serveTLS answers the client's hello in d's name, and serves its requests.
func (in *inspector) serveTLS(c *servedConn, d destination, handle http.HandlerFunc) error {
	if refused := in.gate.screenHello(c.client, d); refused != nil {
		return refused
	}
	if in.authority == nil {
		return &refusal{denied("only plain HTTP is allowed on this port", d.rule())}
	}
	id, err := in.certificates.get(d.host, func() (*identity, error) {
		certificate, err := in.authority.issue(d)
		return &identity{certificate: certificate}, err
	})
	if err != nil {
		return err
	}
	conn := tls.Server(&batchingConn{Conn: c}, &tls.Config{
		Certificates:           []tls.Certificate{*id.certificate},
		NextProtos:             []string{"h2", "http/1.1"},
		MinVersion:             tls.VersionTLS12,
		SessionTicketsDisabled: true,
		// The client is on this machine: there is no round trip to save, and no
		// eavesdropper to spend post-quantum key exchange on.
		DynamicRecordSizingDisabled: true,
		CurvePreferences:            []tls.CurveID{tls.X25519, tls.CurveP256, tls.CurveP384},
	})
	ctx, cancel := context.WithTimeout(in.gate.ctx, in.gate.headTimeout)
	defer cancel()
	if err = conn.HandshakeContext(ctx); err == nil {
		in.serveHTTP(conn, c.closed, func(w http.ResponseWriter, r *http.Request) {
			id.accepted.Store(true)
			handle(w, r)
		})
	}

	// Some clients that distrust a certificate say so in an alert. Node and GnuTLS
	// just hang up, but so does a client that has opened a connection too many.
	op, ok := errors.AsType[*net.OpError](err)
	alerted := ok && (op.Op == "remote error" || op.Op == "local error")
	if alerted || !id.accepted.Load() && in.gate.ctx.Err() == nil {
		return in.distrusted(d)
	}
	return err
}

func (in *inspector) distrusted(d destination) *refusal {
	const reason = "the client made no request; it seems that it did not accept the certificate of sbx"
	if whole, request := in.gate.allow.find(d); whole.exact || request.rule == nil {
		return &refusal{denied(reason+", which a secret or a deny rule needs", "")}
	}
	return &refusal{denied(reason+" (the rule "+d.rule()+" gives a plain tunnel)", d.rule())}
}
