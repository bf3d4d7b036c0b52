package observe

// RepeatResult is what became of a send that deduplicate did not simply let through. Its value is a metric label.
type RepeatResult string

// The results. The first three are no errors.
const (
	RepeatTask        RepeatResult = "task"
	RepeatMessage     RepeatResult = "message"
	RepeatReleased    RepeatResult = "released"
	RepeatUnknown     RepeatResult = "unknown"
	RepeatUnread      RepeatResult = "get_failed"
	RepeatGaveUp      RepeatResult = "gave_up"
	RepeatConflict    RepeatResult = "conflict"
	RepeatOtherCaller RepeatResult = "other_caller"
	RepeatMalformed   RepeatResult = "malformed_key"
	RepeatNotHeld     RepeatResult = "not_held"
	RepeatStoreFault  RepeatResult = "store_fault"
	WouldBeRepeat     RepeatResult = "dry_run"
)

// Repeat counts such a send.
func (c *Call) Repeat(result RepeatResult) {
	repeats.WithLabelValues(c.observer.agent, string(result)).Inc()
}

// KeyOfOtherCaller tells the operator how to let a caller change its credentials, at most once a minute.
func (o *Observer) KeyOfOtherCaller() {
	o.onceAMinute("other caller", func() {
		o.logger.Warn("refused an idempotency key that came again with other credentials; " +
			"if one caller's tokens or headers change between sends, say who it is with the option `caller`, such as `caller {header.X-User}`")
	})
}
