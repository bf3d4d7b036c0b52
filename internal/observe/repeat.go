package observe

// RepeatResult is what became of a send that deduplicate did not simply let through. Its value is a metric label.
type RepeatResult string

// The results. The first three are no errors.
const (
	RepeatTask       RepeatResult = "task"
	RepeatMessage    RepeatResult = "message"
	RepeatReleased   RepeatResult = "released"
	RepeatUnknown    RepeatResult = "unknown"
	RepeatUnread     RepeatResult = "get_failed"
	RepeatGaveUp     RepeatResult = "gave_up"
	RepeatConflict   RepeatResult = "conflict"
	RepeatMalformed  RepeatResult = "malformed_key"
	RepeatNotHeld    RepeatResult = "not_held"
	RepeatStoreFault RepeatResult = "store_fault"
	WouldBeRepeat    RepeatResult = "dry_run"
)

// Repeat counts such a send.
func (c *Call) Repeat(result RepeatResult) {
	repeats.WithLabelValues(c.observer.agent, string(result)).Inc()
}
