package resume

import (
	"context"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/internal/stage"
)

// watchdog gets the task of a stream that has been silent for long. If the task has ended
// or stalled, the stream is given up, and finished as any other that was cut.
//
// The get is made on a goroutine of its own, so that it delays no event. It shares only its answer with the stream.
type watchdog struct {
	// alarm is nil if the stream cannot be watched.
	alarm     *stage.Alarm
	isStarted bool

	// answer is nil unless a get is in progress. stopGet then ends that get, and silentSince is the silence that it is about.
	answer      chan *stage.Answer
	stopGet     context.CancelFunc
	silentSince time.Time
}

func (w *watchdog) start(after time.Duration) {
	if w.alarm != nil && !w.isStarted {
		w.isStarted = true
		w.alarm.Set(after)
	}
}

// stop waits for the get in progress, which must not outlive the caller's request.
func (w *watchdog) stop() {
	w.alarm.Stop()
	if w.answer != nil {
		w.stopGet()
		(<-w.answer).Release()
		w.answer = nil
	}
}

// hasEndedInSilence is for each tick. It reports whether a get has shown an end that the stream has not told of.
func (c *call) hasEndedInSilence(ctx context.Context, response *stage.Response) bool {
	w := &c.watchdog
	select {
	case answer := <-w.answer:
		defer answer.Release()
		w.stopGet()
		w.answer = nil
		w.alarm.Set(max(c.ReadInterval, answer.RetryAfter()))
		isStillSilent := c.stream.SilentSince.Equal(w.silentSince) && !c.stream.IsMidEvent
		return answer.HasTask() && isStillSilent && c.stream.IsEndedBy(answer.Task)
	default:
	}
	if !w.alarm.HasGoneOff() {
		return false
	}
	if left := time.Until(c.stream.SilentSince.Add(c.ReadInterval)); left > 0 {
		w.alarm.Set(left)
		return false
	}
	ctx, w.stopGet = context.WithCancel(ctx)
	w.answer = make(chan *stage.Answer, 1)
	w.silentSince = c.stream.SilentSince
	go func(client *stage.Client, run stage.Run, answer chan<- *stage.Answer) {
		answer <- client.Get(ctx, run)
		w.alarm.Ring()
	}(c.request.Client(c.Next), response.RunOf(c.taskID()), w.answer)
	return false
}
