package recoverer

import (
	"cmp"
	"context"
	"errors"

	"github.com/a2a-failure/caddy-a2a-failure/internal/follow"
	"github.com/a2a-failure/caddy-a2a-failure/internal/recovery"
	"github.com/a2a-failure/caddy-a2a-failure/internal/stage"
)

// subscriber makes a subscribe's stream from gets, and goes on from one run of its task to the next.
type subscriber struct {
	*namedTask
	follow.Follower
	// run is the one that is being followed.
	run stage.Run
}

// follow yields the rest of the stream, in place of a response that was cut or has been set aside.
func (n *namedTask) follow(ctx context.Context, from *stage.Response) {
	s := &subscriber{namedTask: n, run: from.RunOf(n.request.AgentTaskID())}
	stream := follow.StreamOf(from)
	if stream == nil {
		stream = follow.NewStream(n.Following, n.request.Call)
	}
	defer stream.Release()
	s.Follower = follow.Follower{Request: n.request, Stream: stream, Response: n.request.Respond(from), Fetch: s.fetch}
	n.client.Own.Earlier = from
	n.pass(ctx, func(yield func(*stage.Event) bool) {
		for event := range s.Events(ctx) {
			event.IsFinal = event.Error() == nil // The record has judged each failed task that a get has shown.
			if !yield(event) {
				return
			}
		}
	})
}

// fetch implements [follow.Fetch].
func (s *subscriber) fetch(ctx context.Context) (answer *stage.Answer, isAwaited bool, err error) {
	s.task.Refresh(ctx)
	if err := s.join(s.currentRun(ctx)); err != nil {
		return nil, false, err
	}
	answer = s.orLost(ctx, s.run, s.client.Get(ctx, s.run))
	if s.mayBeReplacedAnswer(answer) {
		answer.Release()
		return nil, false, nil // The store is waited for, within the patience.
	}
	if answer.Failed == nil {
		return answer, false, nil
	}
	show, err := s.reportFailure(ctx, s.run, answer.Task, answer.Failed)
	isAwaited = show == recovery.ShowWorking
	switch {
	case errors.Is(err, errHasOutput):
		return answer, false, err
	case isAwaited && s.Supervisor.IsExiting():
		return answer, false, follow.ErrExiting
	case err != nil:
		answer.Release()
		return nil, false, nil //nolint:nilerr // The store is waited for, within the patience.
	case show == recovery.ShowFailure:
		return answer, false, nil
	}
	return answer, isAwaited, s.show(ctx, answer, show, isAwaited) // The next run will replace the work of one that is awaited.
}

// join moves the subscriber on to the task's current run, unless it has had output of an earlier one.
func (s *subscriber) join(current stage.Run) error {
	s.run.Since = current.Since
	if s.run.Session.IsEmpty() {
		s.run.Session = current.Session
	}
	if current.TaskID == s.run.TaskID {
		s.run.Upstream = cmp.Or(current.Upstream, s.run.Upstream)
		return nil
	}
	if s.hasOutput {
		return errHasOutput
	}
	s.run.TaskID = current.TaskID
	s.run.Upstream = current.Upstream
	s.Stream.NewRun()
	s.Response.PublicID, s.Response.PublicContext = publicIDs(s.task.Record(), s.Response.PublicContext)
	return nil
}
