package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"path"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/a2a-failure/caddy-a2a-failure/cardpatch"
	"github.com/a2a-failure/caddy-a2a-failure/internal/jsonscan"
)

const (
	requestTimeout = 15 * time.Second
	maxAnswer      = 16 << 20
	maxRedirects   = 5
	maxListedCards = 5
)

// site is the deployment being checked. Nothing is sent to any other origin.
type site struct {
	base *url.URL
	// cardURLs are where the card may be, in the order to try.
	cardURLs []string
	// cardPath is the escaped path at which it was found.
	cardPath string
	header   http.Header
}

func newSite(address string, headers []string) (*site, error) {
	base, err := url.Parse(address)
	if err != nil || base.Scheme != "http" && base.Scheme != "https" || base.Hostname() == "" {
		return nil, fmt.Errorf("%q is not a URL like https://agents.example.com/billing", address)
	}
	s := &site{base: &url.URL{Scheme: base.Scheme, Host: base.Host, Path: strings.TrimSuffix(base.Path, "/")}, header: http.Header{}}
	if directory := cardpatch.Directory(base.Path); directory != base.Path {
		s.base.Path = directory
		s.cardURLs = []string{address}
	} else if path.Ext(base.Path) == ".json" {
		s.base.Path = strings.TrimSuffix(path.Dir(base.Path), "/")
		s.cardURLs = []string{address}
	} else {
		for _, ending := range cardpatch.WellKnownPaths() {
			s.cardURLs = append(s.cardURLs, s.base.String()+ending)
		}
		if s.base.Path != "" {
			s.cardURLs = append(s.cardURLs, address)
		}
	}
	for i, header := range headers {
		name, value, ok := strings.Cut(header, ":")
		if !ok || !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return nil, fmt.Errorf(`--header number %d is not like "Name: value"`, i+1) // It may hold a secret.
		}
		s.header.Add(name, strings.TrimSpace(value))
	}
	return s, nil
}

func (s *site) fetchCard(ctx context.Context) (cardpatch.Card, error) {
	var tried []string
	for i, address := range s.cardURLs {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
		if err != nil {
			return cardpatch.Card{}, err
		}
		answer, err := s.do(request)
		if err != nil {
			return cardpatch.Card{}, fmt.Errorf("%s is unreachable: %w", s.base, err)
		}
		switch card, isCard := cardpatch.ParseCard(answer.body); {
		case isCard && answer.status == http.StatusOK:
			s.cardPath = request.URL.EscapedPath()
			if request.URL.Path == s.base.Path {
				s.base.Path = strings.TrimSuffix(path.Dir(s.base.Path), "/")
			}
			return card, nil
		case i >= len(cardpatch.WellKnownPaths()): // The URL itself was only a guess.
			continue
		case answer.status == http.StatusUnauthorized, answer.status == http.StatusForbidden:
			return cardpatch.Card{}, fmt.Errorf(`%s answered HTTP %d; pass credentials with --header "Authorization: …"`, address, answer.status)
		case answer.status >= http.StatusBadGateway && answer.status <= http.StatusGatewayTimeout:
			return cardpatch.Card{}, fmt.Errorf("the agent behind %s is unreachable: HTTP %d", s.base, answer.status)
		case answer.header.Get("Location") != "":
			return cardpatch.Card{}, fmt.Errorf("%s redirects to %s; check that URL instead", address, printable(answer.header.Get("Location")))
		}
		got := fmt.Sprint("HTTP ", answer.status)
		if answer.status == http.StatusOK && len(answer.body) == 0 {
			got += " with no body, as Caddy answers when no site or route matches"
		}
		tried = append(tried, fmt.Sprintf("%s (%s)", request.URL.Path, got))
	}
	if cards := s.mastraCards(ctx); len(cards) > 0 {
		return cardpatch.Card{}, fmt.Errorf("%s has a card for each of its agents; check one by its own URL: %s", s.base, strings.Join(cards, " "))
	}
	return cardpatch.Card{}, fmt.Errorf("%s is not an A2A agent, or keeps its card elsewhere: there is none at %s; if you know the card's URL, check that",
		s.base, strings.Join(tried, " or "))
}

// mastraCards returns the URLs of the first few cards, if the site is a Mastra server.
func (s *site) mastraCards(ctx context.Context) (cards []string) {
	api := strings.TrimSuffix(s.base.String(), "/api") + "/api"
	list := s.get(ctx, api+"/agents")
	if jsonscan.Check(list) != nil {
		return nil
	}
	asked := 0
	for id := range jsonscan.Parse(string(list), 0).Members {
		asked++
		if asked > maxListedCards {
			break
		}
		address := api + "/.well-known/" + url.PathEscape(id) + "/agent-card.json"
		if _, isCard := cardpatch.ParseCard(s.get(ctx, address)); isCard {
			cards = append(cards, address)
		}
	}
	return cards
}

// get returns nil unless the answer is a success.
func (s *site) get(ctx context.Context, address string) []byte {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil
	}
	if answer, err := s.do(request); err == nil && answer.status == http.StatusOK {
		return answer.body
	}
	return nil
}

func (s *site) do(request *http.Request) (pasted, error) {
	maps.Copy(request.Header, s.header)
	request.Host = cmp.Or(s.header.Get("Host"), request.Host)
	client := http.Client{Timeout: requestTimeout, CheckRedirect: func(next *http.Request, earlier []*http.Request) error {
		if !s.hasOrigin(next.URL) || len(earlier) > maxRedirects {
			return http.ErrUseLastResponse
		}
		return nil
	}}
	response, err := client.Do(request)
	if err != nil {
		return pasted{}, err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxAnswer))
	return pasted{status: response.StatusCode, header: response.Header, body: body}, err
}

// serves reports whether an interface is on the site's origin. gRPC's address may have no scheme.
func (s *site) serves(in cardpatch.Interface) bool {
	address := in.URL
	if _, isHTTP := in.HTTPBinding(); !isHTTP {
		address = s.base.Scheme + "://" + strings.TrimLeft(address[strings.Index(address, "//")+1:], "/")
	}
	parsed, err := url.Parse(address)
	return err == nil && s.hasOrigin(parsed)
}

func (s *site) hasOrigin(address *url.URL) bool {
	return address.Scheme == s.base.Scheme && strings.EqualFold(hostPort(address), hostPort(s.base))
}

func hostPort(address *url.URL) string {
	return net.JoinHostPort(address.Hostname(), cmp.Or(address.Port(), map[string]string{"http": "80", "https": "443"}[address.Scheme]))
}

func (s *site) origin() string { return s.base.Scheme + "://" + s.base.Host }
