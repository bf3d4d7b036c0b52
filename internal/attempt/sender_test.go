package attempt_test

import (
	"errors"
	"net/http"
	"net/url"
	"testing"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/a2a-failure/caddy-a2a-failure/internal/attempt"
)

// requestOf is an isolated request of a user's, which outer handlers have given a var and two placeholders.
func requestOf(t *testing.T, user string, next caddyhttp.HandlerFunc) (*http.Request, *attempt.Request) {
	live := liveRequest(t)
	live.RemoteAddr = user + ":1"
	caddyhttp.SetVar(live.Context(), "plan", []any{user, 1.5})
	replacerOf(live).Set("user", user)
	replacerOf(live).Set("unread", user)
	return live, newRequest(t, live, true, next)
}

func TestARestoredRequestIsItsSendersOrIsNotSent(t *testing.T) {
	var reads, got string
	next := func(_ http.ResponseWriter, r *http.Request) error {
		if got = expand(r, reads); r.Context().Err() != nil {
			got = "not sent"
		}
		return caddyhttp.Error(http.StatusServiceUnavailable, nil)
	}
	reads = "{user} {absent}"
	live, first := requestOf(t, "a\xff", next)
	run(live.Context(), first)
	sender, err := first.Sender()
	if err != nil {
		t.Fatal(err)
	}
	for text, want := range map[string]string{
		"{user} {absent} {http.vars.plan} {http.request.remote.host} {http.request.header.X} {http.request.orig_uri}": "a\xff - [a\xff 1.5] a\xff saved /a/b",
		"{unread}": "not sent",
	} {
		reads = text
		_, reader := requestOf(t, "b", next)
		restored, err := reader.Restore(attempt.Own{Method: http.MethodPost, URL: url.URL{Path: "/"}, Header: http.Header{"X": {"saved"}}}, sender)
		if err != nil {
			t.Fatal(err)
		}
		err = restored.Run(restored.Context(), &attempt.Attempt{Header: http.Header{}}, new(sink))
		if restored.Close(); got != want || errors.Is(err, attempt.ErrUnknownPlaceholder) != (want == "not sent") {
			t.Errorf("%s: got %q and %v, want %q", text, got, err, want)
		}
	}
}

func TestAVarThatCannotBeStoredIsAnError(t *testing.T) {
	live := liveRequest(t)
	caddyhttp.SetVar(live.Context(), "session", new(http.Client))
	if _, err := newRequest(t, live, true, nil).Sender(); err == nil {
		t.Error("the sender was saved without it")
	}
}

func TestAnOwnRequestLeavesTheLiveOneAsItWas(t *testing.T) {
	live, request := requestOf(t, "a", func(_ http.ResponseWriter, r *http.Request) error {
		editRequest(r, "1")
		expand(r, "{user}")
		return nil
	})
	(&attempt.Attempt{Header: http.Header{}, Own: &attempt.Own{Method: http.MethodGet}}).Run(live.Context(), request, new(sink))
	if got := expand(live, state); got != stateAtStart {
		t.Errorf("got %q", got)
	}
}
