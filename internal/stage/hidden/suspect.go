package hidden

import (
	"cmp"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/stage"
	"github.com/a2a-failure/caddy-a2a-failure/internal/view"
)

// This file is for [Stage.WithholdsErrors]. Output that is by itself a machine's error may prove to be a failure's
// words, which could not be recalled. So a stream holds such output back, and a working task is shown without it.

// screen yields an event that has been revealed, or holds it back. It reports false if no further event can follow.
func (c *call) screen(event *stage.Event, yield func(*stage.Event) bool) bool {
	isHolding := !c.suspects.IsEmpty()
	failure := event.Failure()
	switch {
	case c.output == nil, !c.output.watchesErrors:
	case event.Signal == stage.End && isHolding:
		return c.settleAtEnd(event, yield)
	case failure != nil && isHolding:
		// An artifact is work, unless it is the failure that has just been found.
		event.HidesWork = event.HidesWork || !failure.IsHidden
		event.TaskID = cmp.Or(event.TaskID, c.seen.TaskID) // A cut can then be followed.
		c.suspects.Clear()
	case !event.HasMessage(), failure != nil:
	case event.Kind != frame.Whole, event.Progress > a2a.Replied, !c.output.addedError && (!isHolding || c.output.addedAnswer()):
		return c.suspects.Release(yield) && yield(event)
	default:
		isHeld := c.suspects.Add(event)
		if !isHeld { // It fails closed.
			yield(event.Response.End(stage.Aborted))
		}
		return isHeld
	}
	return yield(event)
}

// settleAtEnd is for a stream that has ended, and has not said what its suspects were.
func (c *call) settleAtEnd(end *stage.Event, yield func(*stage.Event) bool) bool {
	willBeFollowed := end.Response.IsResumable && c.seen.Stated == a2a.Running
	if end.Ending != stage.Complete || willBeFollowed {
		return yield(end)
	}
	if failure := c.output.asError(); failure != nil {
		return yield(errorInPlaceOfReply(end.Response, failure))
	}
	return c.suspects.Release(yield) && yield(end)
}

// withoutOutput is the patch for a working task whose only output so far is a machine's error.
var withoutOutput = a2a.Patch{State: a2a.Working, DropsWork: true}

func (c *call) hasSuspectOutput(response *a2a.Response, task *a2a.Content) bool {
	return c.WithholdsErrors && task.State == a2a.Working && c.Judge.outputOf(response, task).asError() != nil
}

// withholdSuspectOutput is for a working task that is a whole response.
func (c *call) withholdSuspectOutput(event *stage.Event) {
	if !c.WithholdsErrors || !event.IsCompressed() && !mayBeError(view.String(event.Bytes)) {
		return
	}
	task, err := event.Content()
	if err == nil && c.hasSuspectOutput(&event.Response.Response, task) {
		_ = event.Patch(withoutOutput) // It has just been read as a task.
	}
}
