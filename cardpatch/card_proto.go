package cardpatch

import (
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/a2a-failure/caddy-a2a-failure/classify"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/protoedit"
)

// Field numbers of a card. Field 3 is 0.3's url, and 1.0's supported_interfaces.
const (
	cardURL, cardCapabilities, cardPreferredTransport = 3, 7, 14
	interfaceURL, interfaceBinding                    = 1, 2
	capabilityExtensions                              = 3
	extensionURI, extensionDescriptionField           = 1, 2
)

// parseProtoCard reads the card in a gRPC response; ok is false if it is malformed.
func parseProtoCard(encoded []byte, version a2a.Version) (card Card, ok bool) {
	message := protoedit.Message(encoded)
	interfaces := protowire.Number(3)
	signatures := protowire.Number(13)
	if version != a2a.V10 {
		interfaces = 15
		signatures = 17
		if url := message.Get(cardURL); url != nil {
			card.add(Interface{URL: string(url), Binding: string(message.Get(cardPreferredTransport)), Version: version})
		}
	}
	ok = message.Valid() && message.Get(cardCapabilities).Valid() && message.Count(cardCapabilities) <= 1
	for entry := range message.Each(interfaces) {
		ok = ok && entry.Valid()
		if url := entry.Get(interfaceURL); url != nil {
			card.add(Interface{URL: string(url), Binding: string(entry.Get(interfaceBinding)), Version: version})
		}
	}
	for extension := range message.Get(cardCapabilities).Each(capabilityExtensions) {
		card.Declared = card.Declared || string(extension.Get(extensionURI)) == classify.URI
		card.declaresIdempotency = card.declaresIdempotency || string(extension.Get(extensionURI)) == a2a.IdempotencyURI
	}
	card.Signed = message.Get(signatures) != nil

	card.rewrite = func(urls []string, missing []extension) []byte {
		nextURL := func(protoedit.Message) (url protoedit.Message) {
			url = append(protoedit.Message{}, urls[0]...)
			urls = urls[1:]
			return url
		}
		patched := message.Without(signatures)
		if version != a2a.V10 && patched.Get(cardURL) != nil {
			patched = patched.RewriteLast(cardURL, nextURL)
		}
		withNextURL := func(entry protoedit.Message) protoedit.Message { return entry.RewriteLast(interfaceURL, nextURL) }
		if changed := patched.Rewrite(interfaces, withNextURL); changed != nil {
			patched = changed
		}
		if len(missing) == 0 {
			return patched
		}
		return patched.Upsert(cardCapabilities, func(capabilities protoedit.Message) protoedit.Message {
			for _, e := range missing {
				capabilities = capabilities.With(capabilityExtensions, protoedit.Message(nil).WithString(extensionURI, e.uri).WithString(extensionDescriptionField, e.description))
			}
			return capabilities
		})
	}
	return card, ok
}
