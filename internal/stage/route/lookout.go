package route

import (
	"context"
	"iter"

	"github.com/a2a-failure/caddy-a2a-failure/internal/affinity"
	"github.com/a2a-failure/caddy-a2a-failure/internal/stage"
)

// Lookout implements [stage.Agent]. It finds out that an upstream has gone where lb_policy a2a is not there to tell:
// the proxy's own gets keep missing that upstream, and no other call reaches it.
type Lookout struct {
	Next  stage.Agent
	Homes *affinity.Homes
}

// Do implements [stage.Agent].
func (s *Lookout) Do(ctx context.Context, request stage.Request) iter.Seq[*stage.Event] {
	events := s.Next.Do(ctx, request)
	isOwn := request.IsOwn()
	return func(yield func(*stage.Event) bool) {
		var isNoted bool
		for event := range events {
			if !isNoted && event.Signal == stage.NoSignal {
				isNoted = true
				s.note(event, isOwn)
			}
			if !yield(event) {
				return
			}
		}
	}
}

func (s *Lookout) note(first *stage.Event, isOwn bool) {
	response := first.Response
	if response.IsRouted || response.Upstream == "" {
		return
	}
	s.Homes.Reached(response.Upstream)
	failure := first.Error()
	if isOwn && failure != nil && failure.NotFound && response.Home != "" && response.Home != response.Upstream {
		response.HasHomeGone = s.Homes.Missed(response.Home)
	}
}
