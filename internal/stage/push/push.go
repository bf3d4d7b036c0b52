// Package push is the stage for map_push_url. It points a caller's push configs at a site of the operator's, and shows the caller its own URLs in answers.
//
// It dials nothing and stores nothing. With [Stage.RefusesUnmapped], it promises that the agent gets no push config which it has not mapped.
// Start with [Stage.Do].
package push

import (
	"context"
	"iter"
	"net/http"

	"github.com/a2a-failure/caddy-a2a-failure/classify"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/pushurl"
	"github.com/a2a-failure/caddy-a2a-failure/internal/stage"
)

// Stage implements [stage.Agent].
type Stage struct {
	Next stage.Agent
	// URLs is for requests, and ReversedURLs for answers.
	URLs, ReversedURLs pushurl.Map
	// RefusesUnmapped is for redact, which a push that goes straight to its receiver would pass.
	RefusesUnmapped bool
	// OnRefusal is told of the scheme and host of each URL that is refused, or "" if that could not be read.
	OnRefusal func(origin string)
}

func mayHaveURL(call *a2a.Call) bool {
	return call.HasPush && call.Operation.Sends() || call.Operation == a2a.ChangePushConfig
}

// Do implements [stage.Agent].
func (s *Stage) Do(ctx context.Context, request stage.Request) iter.Seq[*stage.Event] {
	exchange := request.Exchange
	call := request.Call
	if len(s.URLs) > 0 && exchange.Body().Keeping == a2a.SoFar && (call.Operation.Sends() || mayHaveURL(call)) {
		exchange.AwaitBody()
	}
	switch {
	case mayHaveURL(call):
		origin, areAllMapped := s.mapRequest(&request)
		if !areAllMapped && s.RefusesUnmapped {
			exchange.DrainBody()
			return func(yield func(*stage.Event) bool) { yield(s.refusal(exchange.NewResponse(call), origin)) }
		}
	case s.RefusesUnmapped && exchange.Body().Keeping != a2a.Whole:
		exchange.WithholdIf(mayHaveURL, func(response *stage.Response) *stage.Event { return s.refusal(response, "") })
	}
	if len(s.URLs) == 0 || call.Operation != a2a.ChangePushConfig && call.Operation != a2a.ReadPushConfig {
		return s.Next.Do(ctx, request)
	}
	request.WillEdit()
	return func(yield func(*stage.Event) bool) {
		for event := range s.Next.Do(ctx, request) {
			s.mapBack(event)
			if !yield(event) {
				return
			}
		}
	}
}

// mapRequest gives the request the changes for its URLs. If one is not mapped, origin is that URL's.
func (s *Stage) mapRequest(request *stage.Request) (origin string, areAllMapped bool) {
	request.Exchange.Isolate() // If that fails, so does the tree.
	root, err := request.Exchange.Tree()
	if err != nil {
		return "", false
	}
	areAllMapped = true
	changes := map[string]string{}
	a2a.EditPushURLs(root, func(url string) string {
		mapped, isMapped := s.URLs.Replace(url)
		if !isMapped {
			origin = pushurl.Origin(url)
			areAllMapped = false
		} else if mapped != url {
			changes[url] = mapped
		}
		return url
	})
	request.Changes.PushURLs = changes
	return origin, areAllMapped
}

func (s *Stage) mapBack(event *stage.Event) {
	if !event.HasMessage() {
		return
	}
	root, err := event.Tree()
	if err != nil {
		return
	}
	event.SetTree(a2a.EditPushURLs(root, func(url string) string {
		callers, _ := s.ReversedURLs.Replace(url)
		return callers
	}))
}

func (s *Stage) refusal(response *stage.Response, origin string) *stage.Event {
	s.OnRefusal(origin)
	text := "Push notifications to this URL are not allowed. Nothing was run."
	if origin == "" {
		text = "The push notification config could not be checked, since the request is malformed or too large. Nothing was run."
	}
	verdict := classify.Verdict{Class: classify.InvalidRequest, Source: classify.SourceProxy, Rule: "unmapped-push", Outcome: classify.NotStarted}
	return response.Error(a2a.Failure{Verdict: verdict, Text: text, Answer: a2a.InvalidParams}, http.StatusBadRequest)
}
