package cardpatch

import (
	"bytes"
	"cmp"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"net/url"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/a2a-failure/caddy-a2a-failure/classify"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
)

const wellKnown, nested = "/.well-known/agent-card.json", "/.well-known/billing/agent-card.json"

var atRoot = cardRequest{Scheme: "https", Host: "agents.example.com", Path: wellKnown, UpstreamPath: wellKnown, Upstream: "backend.example.net:443", HostIsOurs: true}

func TestWhereAnInterfacePoints(t *testing.T) {
	const stays = ""
	public := Patcher{PublicURL: &url.URL{Scheme: "http", Host: "edge.example.com", Path: "/billing/"}}
	for _, c := range []struct {
		patcher            Patcher
		scheme, host       string
		mayBeHTTPS         bool
		path, upstreamPath string
		address, want      string
		warns              bool
	}{
		{address: "http://localhost:9999/rpc?v=1", want: "https://agents.example.com/rpc?v=1"},
		{address: "http://[::]:9999", want: "https://agents.example.com"},
		{address: "http://192.168.0.5/a%2Fb", want: "https://agents.example.com/a%2Fb"},
		{address: "http://agent/", want: "https://agents.example.com/"},
		{address: "http://agent.ns.svc:80/", want: "https://agents.example.com/"},
		{address: "https://backend.example.net/", want: "https://agents.example.com/"},
		{address: "http://agents.example.com:9999/", want: "https://agents.example.com/"},
		{address: "https://AGENTS.example.com:443/rpc", want: stays},
		{address: "/rpc", want: stays},
		{address: "https://other.example.org/rpc", want: stays, warns: true},
		{address: "http://8.8.8.8/rpc", want: stays, warns: true},
		{scheme: "http", address: "https://localhost/rpc", want: stays, warns: true},
		{scheme: "http", address: "https://agents.example.com/rpc", want: stays, warns: true},
		{scheme: "http", host: "agents.example.com:8080", address: "https://agents.example.com:8080/rpc", want: "http://agents.example.com:8080/rpc"},
		{scheme: "http", host: "agents.example.com:8080", address: "https://agents.example.com:8443/rpc", want: stays, warns: true},
		{scheme: "http", host: "agents.example.com:8443", mayBeHTTPS: true, address: "https://agents.example.com:8443/rpc", want: stays, warns: true},
		{scheme: "http", host: "agents.example.com:443", address: "https://agents.example.com/rpc", want: stays, warns: true},

		{path: "/a/api" + nested, upstreamPath: "/api" + nested, address: "https://agents.example.com/api/rpc", want: "https://agents.example.com/a/api/rpc"},
		{path: "/a/api" + nested, upstreamPath: "/api" + nested, address: "https://agents.example.com/b/rpc", want: stays, warns: true},
		{path: "/a" + wellKnown, address: "https://agents.example.com/b/rpc", want: stays, warns: true},
		{path: "/billing" + wellKnown, address: "http://10.0.0.5:9999/rpc", want: "https://agents.example.com/billing/rpc"},
		{path: "/billing" + wellKnown, address: "http://10.0.0.5:9999", want: "https://agents.example.com/billing/"},
		{path: "/billing" + wellKnown, address: "https://agents.example.com/billing/rpc", want: stays},
		{path: "/a" + wellKnown, upstreamPath: "/a" + wellKnown, address: "http://agent/a/rpc", want: "https://agents.example.com/a/rpc"},
		{path: "/a" + wellKnown, upstreamPath: "/x/y" + wellKnown, address: "http://agent/x/y/rpc", want: "https://agents.example.com/a/rpc"},
		{path: "/a" + wellKnown, upstreamPath: "/card.json", address: "http://agent/rpc", want: "https://agents.example.com/a/rpc"},
		{path: "/a/api" + nested, upstreamPath: "/api" + nested, address: "http://agent/api/rpc", want: "https://agents.example.com/a/api/rpc"},
		{upstreamPath: "/api" + nested, address: "http://agent/api/rpc", want: "https://agents.example.com/api/rpc"},
		{path: "/agent-card", address: "http://agent/rpc", want: "https://agents.example.com/rpc"},
		{path: "/a/card.json", address: "http://agent/rpc", want: "https://agents.example.com/a/rpc"},
		{path: "/a/rpc", upstreamPath: "/rpc", address: "http://agent/rpc", want: "https://agents.example.com/a/rpc"},
		{path: "/a", upstreamPath: "/", address: "http://agent/", want: "https://agents.example.com/a/"},

		{patcher: public, address: "https://other.example.org/rpc", want: "http://edge.example.com/billing/rpc"},
		{patcher: public, path: "/billing" + wellKnown, upstreamPath: "/billing" + wellKnown, address: "http://agent/billing/rpc", want: "http://edge.example.com/billing/rpc"},
		{path: "/billing" + wellKnown, address: "/a2a/bot?v=1", want: "https://agents.example.com/billing/a2a/bot?v=1"},
		{path: "/billing" + wellKnown, address: "/billing/a2a", want: stays},
		{path: "/billing" + wellKnown, address: "./rpc", want: "https://agents.example.com/billing/rpc"},
		{path: "/billing" + wellKnown, address: "other.example.org/rpc", want: stays, warns: true},
		{scheme: "http", mayBeHTTPS: true, path: "/billing" + wellKnown, address: "/rpc", want: "/billing/rpc"},
		{address: "rpc", want: stays},
		{address: "//localhost:9999/rpc", want: "https://agents.example.com/rpc"},
		{address: "localhost:9999/rpc", want: "https://agents.example.com/rpc"},
		{address: "//other.example.org/rpc", want: stays, warns: true},
		{patcher: public, address: "rpc", want: "http://edge.example.com/billing/rpc"},
		{upstreamPath: "/x" + wellKnown, address: "/x/rpc", want: "https://agents.example.com/rpc"},
		{address: "", want: stays, warns: true},
		{patcher: public, address: "/a2a/bot", want: "http://edge.example.com/billing/a2a/bot"},
		{patcher: public, address: "/billing/a2a", want: "http://edge.example.com/billing/a2a"},
		{patcher: public, address: "", want: "http://edge.example.com/billing/"},
		{patcher: Patcher{PublicURL: &url.URL{Scheme: "https", Host: "edge.example.com"}}, address: "", want: "https://edge.example.com"},
		{patcher: Patcher{KeepURLs: true}, path: "/billing" + wellKnown, address: "/rpc", want: stays},
		{patcher: Patcher{KeepURLs: true}, address: "http://agent/", want: stays},
		{patcher: Patcher{Mappings: []Mapping{{"https://other.example.org/", "https://x.example/y"}}}, address: "https://other.example.org/rpc", want: "https://x.example/y/rpc"},
		{patcher: Patcher{Mappings: []Mapping{{"https://other.example", "https://x.example"}}}, address: "https://other.example.org/", want: stays, warns: true},
	} {
		request := atRoot
		request.Scheme, request.Path, request.UpstreamPath = cmp.Or(c.scheme, "https"), cmp.Or(c.path, wellKnown), cmp.Or(c.upstreamPath, wellKnown)
		request.Host, request.mayBeHTTPS = cmp.Or(c.host, request.Host), c.mayBeHTTPS
		result := c.patcher.patchJSON([]byte(`{"name":"n","url":"`+c.address+`"}`), request)
		if got := gjson.GetBytes(result.Card, "url").Str; got != cmp.Or(c.want, c.address) || (len(result.Warnings) > 0) != c.warns {
			t.Errorf("%s fetched at %s: got %s, %q; want %s", c.address, request.Path, got, result.Warnings, cmp.Or(c.want, c.address))
		}
	}
}

const mixedCard = `{ "name": "n", "url": "agent:50051", "preferredTransport": "GRPC", "iconUrl": "http://agent/icon",
  "additionalInterfaces": [{"url": "http://agent/rest", "transport": "HTTP+JSON"}, {"url": "http://second/rpc", "transport": "JSONRPC"}],
  "supported_interfaces": [{"url": "http://agent:80/rpc", "protocol_binding": "JSONRPC"}, {"url": "http://agent/", "protocolBinding": "GRPC"}],
  "capabilities": null, "signatures": [] }`

func TestOnlyInterfacesOnTheFirstHTTPOriginMove(t *testing.T) {
	result := (&Patcher{Mappings: []Mapping{{"agent:50051", "agents.example.com:443"}}}).patchJSON([]byte(mixedCard), atRoot)
	want := strings.NewReplacer(
		"agent:50051", "agents.example.com:443", "http://agent/rest", "https://agents.example.com/rest", "http://agent:80", "https://agents.example.com",
		"null", `{"extensions":[{"uri":"`+classify.URI+`","description":"Failed tasks and errors carry a class that says whether to retry."}]}`,
	).Replace(mixedCard)
	if string(result.Card) != want || len(result.Warnings) != 2 {
		t.Errorf("got %s\n%q\nwant %s", result.Card, result.Warnings, want)
	}
}

func TestAWarningHasNoCredential(t *testing.T) {
	for address, want := range map[string]string{
		"https://user:secret@other.example.org/a@b?key=secret#secret": " https://other.example.org/a@b ",
		"user:secret@other.example.org:50051":                         " other.example.org:50051 ",
	} {
		warnings := new(Patcher).patchJSON([]byte(`{"name":"n","url":"`+address+`"}`), atRoot).Warnings
		if len(warnings) != 1 || !strings.Contains(warnings[0], want) {
			t.Errorf("%s: got %q, want %q", address, warnings, want)
		}
	}
}

func TestWhatNeedsNoPatchIsLeftAlone(t *testing.T) {
	for _, card := range []string{
		`{"name":"n","url":"https://agents.example.com/","capabilities":{"extensions":[{"uri":"` + classify.URI + `","required":true}]},"signatures":[{}]}`,
		`{"name":"a gift card"}`, `{"url":"http://agent/"}`, `[]`, `{"name":"n","url":"http://agent/"`,
	} {
		if result := (&Patcher{StripSignatures: true}).patchJSON([]byte(card), atRoot); result.Card != nil || result.Warnings != nil {
			t.Errorf("%s: got %s, %q", card, result.Card, result.Warnings)
		}
	}
}

func keyPEM(t testing.TB, curve elliptic.Curve) []byte {
	key, err := ecdsa.GenerateKey(curve, rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	der, err := x509.MarshalECPrivateKey(key)
	if err != nil {
		t.Fatal(err)
	}
	// OpenSSL writes the parameters first.
	return append(pem.EncodeToMemory(&pem.Block{Type: "EC PARAMETERS"}), pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: der})...)
}

func TestAnUnusableKeyIsRefused(t *testing.T) {
	for _, key := range [][]byte{nil, keyPEM(t, elliptic.P384()), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: []byte("x")})} {
		if _, err := NewSigner(key, "k"); err == nil {
			t.Errorf("accepted %q", key)
		}
	}
}

func FuzzPatch(f *testing.F) {
	f.Add([]byte(mixedCard))
	f.Add([]byte("\ufeff" + `{"signatures":[1],"name":"é","url":"http://a","capabilities":{"extensions":[ ]},"Signatures":2}`))
	signer, err := NewSigner(keyPEM(f, elliptic.P256()), "k")
	if err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, raw []byte) {
		for _, patcher := range []Patcher{{StripSignatures: true}, {Signer: signer}} {
			patched := patcher.patchJSON(raw, atRoot).Card
			if patched == nil {
				continue
			}
			card, ok := ParseCard(patched)
			if !json.Valid(bytes.TrimPrefix(patched, []byte("\ufeff"))) || !ok || card.Declared == card.NoPlace || card.Signed && patcher.Signer == nil {
				t.Fatalf("got %s", patched)
			}
		}
		for _, version := range []a2a.Version{a2a.V03, a2a.V10} {
			if patched := (&Patcher{StripSignatures: true}).patchProto(raw, version, atRoot).Card; patched != nil {
				if card, ok := parseProtoCard(patched, version); !ok || !card.Declared || card.Signed {
					t.Fatalf("over gRPC, got %q", patched)
				}
			}
		}
	})
}

func (p *Patcher) patchJSON(raw []byte, request cardRequest) patchResult {
	card, ok := ParseCard(raw)
	if !ok {
		return patchResult{}
	}
	return p.patch(card, request)
}
