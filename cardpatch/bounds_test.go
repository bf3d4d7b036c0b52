package cardpatch

import (
	"bytes"
	"crypto/elliptic"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/a2a-failure/caddy-a2a-failure/classify"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/alloctest"
)

func newSigner(t testing.TB) *Signer {
	signer, err := NewSigner(keyPEM(t, elliptic.P256()), "k")
	if err != nil {
		t.Fatal(err)
	}
	return signer
}

func repeated(element string, count int) string {
	return strings.TrimSuffix(strings.Repeat(element+",", count), ",")
}

func cardWithInterfaces(url string, count int) string {
	return `{"name":"n","supportedInterfaces":[` + repeated(`{"url":"`+url+`"}`, count) + `]}`
}

func protoField(number protowire.Number, parts ...[]byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), slices.Concat(parts...))
}

func TestAValueWithContentIsKept(t *testing.T) {
	const signatures = `,"signatures":[{}]`
	signer := newSigner(t)
	for _, capabilities := range []string{
		`["streaming"]`, `"all"`, `true`, `0`, `{"extensions":"x"}`, `{"extensions":{"a":{"uri":"` + classify.URI + `"}}}`,
	} {
		card := func(url, rest string) string {
			return `{"name":"n","url":"` + url + `","capabilities":` + capabilities + rest + `}`
		}
		result := (&Patcher{StripSignatures: true}).patchJSON([]byte(card("http://agent/", signatures)), atRoot)
		if string(result.Card) != card("https://agents.example.com/", "") || !slices.Equal(result.Warnings, []string{warnNoPlace}) {
			t.Errorf("%s: got %s, %q", capabilities, result.Card, result.Warnings)
		}
		for _, patcher := range []Patcher{{}, {StripSignatures: true}, {Signer: signer}} {
			result := patcher.patchJSON([]byte(card("https://agents.example.com/", signatures)), atRoot)
			if result.Card != nil || !slices.Equal(result.Warnings, []string{warnNoPlace}) {
				t.Errorf("%s with nothing to change: got %s, %q", capabilities, result.Card, result.Warnings)
			}
		}
	}
	for _, capabilities := range []string{`null`, `[ ]`, `""`, `{"extensions":{}}`, `{"extensions":null}`} {
		result := new(Patcher).patchJSON([]byte(`{"name":"n","url":"/","capabilities":`+capabilities+`}`), atRoot)
		if card, _ := ParseCard(result.Card); !card.Declared || result.Warnings != nil {
			t.Errorf("%s: got %s, %q", capabilities, result.Card, result.Warnings)
		}
	}
}

func TestEverySignaturesMemberIsStripped(t *testing.T) {
	const rest = `"name":"n", "url":"/","capabilities":[1]`
	for card, want := range map[string]string{
		`{"signatures":[1],"Signatures":2 ,` + rest + `}`:                      `{` + rest + `}`,
		` { ` + rest + `,"signatures":[1], "x":[] ,"sign\u0061tures":null }  `: ` { ` + rest + `, "x":[] }  `,
	} {
		parsed, _ := ParseCard([]byte(card))
		if got := string(parsed.rewrite([]string{"/"}, new(Patcher).undeclared(parsed))); got != want || !parsed.Signed {
			t.Errorf("%s: got %s, signed: %t", card, got, parsed.Signed)
		}
	}
}

func TestACardPastTheBoundsPassesWithAWarning(t *testing.T) {
	longHost := atRoot
	longHost.Host = strings.Repeat("h", 1000)
	for _, patcher := range []Patcher{{}, {Signer: newSigner(t)}} {
		for _, c := range []struct {
			interfaces int
			request    cardRequest
			want       []string
		}{{1024, atRoot, nil}, {1025, atRoot, []string{warnOverfull}}, {10, longHost, nil}, {1000, longHost, []string{warnGrowth}}} {
			result := patcher.patchJSON([]byte(cardWithInterfaces("http://agent/", c.interfaces)), c.request)
			if (result.Card == nil) != (c.want != nil) || !slices.Equal(result.Warnings, c.want) {
				t.Errorf("%d interfaces: got %d bytes, %q", c.interfaces, len(result.Card), result.Warnings)
			}
		}
	}
}

func TestACardTooLargeToSignKeepsItsSignature(t *testing.T) {
	patcher := Patcher{Signer: newSigner(t)}
	for content, signs := range map[string]bool{
		repeated("1", 30_000): true, `"\"` + repeated("1", 40_000) + `"`: true, repeated("1", 40_000): false, `"` + strings.Repeat("x", 1<<20) + `"`: false,
	} {
		result := patcher.patchJSON([]byte(`{"name":"n","url":"http://agent/","signatures":[{}],"x":[`+content+`]}`), atRoot)
		if (result.Card != nil) != signs || (result.Warnings == nil) != signs {
			t.Errorf("%d bytes: got %d, %q", len(content), len(result.Card), result.Warnings)
		}
	}
}

func TestWarningsAreFewAndShort(t *testing.T) {
	entries := []string{`{"url":"https://user:` + strings.Repeat("secret", 1000) + `@other.example.org"}`}
	for i := range 99 {
		entries = append(entries, fmt.Sprintf(`{"url":"https://other.example.org/%d"}`, i))
	}
	warnings := new(Patcher).patchJSON([]byte(`{"name":"n","supportedInterfaces":[`+strings.Join(entries, ",")+`]}`), atRoot).Warnings
	if len(warnings) != 9 || strings.Contains(warnings[0], "secret") || !strings.HasPrefix(warnings[8], "92 more") {
		t.Errorf("got %.300q", warnings)
	}
}

// awkwardCards have long names, wide lists and deep nesting, in JSON and in protobuf.
func awkwardCards(length, width, depth int) [][]byte {
	name := strings.Repeat("é", length/2)
	nested := strings.Repeat(`{"a":[`, depth) + `{"` + name + `":[` + repeated("1", width) + `]}` + strings.Repeat("]}", depth)
	url := protoField(1, []byte("http://agent/"))
	return [][]byte{
		[]byte(cardWithInterfaces("http://agent/", width)),
		[]byte(cardWithInterfaces("http://agent/", min(width, maxInterfaces))),
		[]byte(cardWithInterfaces("x", min(width, maxInterfaces))),
		[]byte(`{"name":"` + name + `","url":"http://agent/",` + repeated(`"signatures":[1]`, width+1) + `}`),
		[]byte(`{"name":"n","url":"http://agent/","supportedInterfaces":[],"capabilities":{"extensions":[{"params":` + nested + `}]}}`),
		bytes.Repeat(protoField(3, url), width),
		protoField(3, bytes.Repeat(url, width), protoField(2, []byte(name))),
		slices.Concat(bytes.Repeat(protoField(3), width), protoField(14, []byte(name))),
	}
}

func checkCost(t *testing.T, signer *Signer, card []byte, host, prefix string) {
	mounted, rewritten, shared := atRoot, atRoot, atRoot
	mounted.Host, mounted.Path = host, prefix+wellKnown
	rewritten.UpstreamPath = prefix + wellKnown
	shared.Path, shared.UpstreamPath = "/mount"+prefix+wellKnown, prefix+wellKnown
	size := len(card) + len(host) + len(prefix)
	for _, request := range []cardRequest{mounted, rewritten, shared} {
		stripper := Patcher{StripSignatures: true}
		alloctest.Check(t, size, 24, func() { stripper.patchJSON(card, request) })
		alloctest.Check(t, size, 24, func() { stripper.patchProto(card, a2a.V03, request) })
		alloctest.Check(t, size, 24, func() { stripper.patchProto(card, a2a.V10, request) })
	}
	// Signing also pays for the longer addresses, which maxGrowth bounds.
	size += len(new(Patcher).patchJSON(card, mounted).Card) / 8
	alloctest.Check(t, size, 200, func() { (&Patcher{Signer: signer}).patchJSON(card, mounted) })
}

func TestCostIsProportional(t *testing.T) {
	random, signer := rand.New(rand.NewPCG(1, 2)), newSigner(t)
	for round := range 6 {
		host, prefix := strings.Repeat("h", 1+random.IntN(1<<(3*round))), strings.Repeat("/é", random.IntN(1<<(3*round)))
		for _, card := range awkwardCards(random.IntN(100_000), random.IntN(40_000), random.IntN(250)) {
			checkCost(t, signer, card, host, prefix)
		}
	}
}

func FuzzCost(f *testing.F) {
	for _, card := range awkwardCards(8000, 2000, 250) {
		f.Add(card, "agents.example.com", "")
		f.Add(card, strings.Repeat("h", 8000), strings.Repeat("/é", 4000))
	}
	signer := newSigner(f)
	f.Fuzz(func(t *testing.T, card []byte, host, prefix string) { checkCost(t, signer, card, host, prefix) })
}
