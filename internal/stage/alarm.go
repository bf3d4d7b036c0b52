package stage

import "time"

// Alarm lets a stage act while the agent is silent. When it goes off, a [Tick] comes out of the stages further in.
// All alarms of a request share their ticks, so a stage asks its own alarm whether a tick is meant for it.
//
// A request that has an alarm costs a goroutine, so make one only for a call that may be a stream.
type Alarm struct {
	bell  chan<- struct{}
	timer *time.Timer
	// due is zero unless the alarm is set.
	due time.Time
}

// NewAlarm returns an alarm that is not set. It works for this request, and for the copies that are made of it from now on.
func (r *Request) NewAlarm() *Alarm {
	if r.bell == nil {
		r.bell = make(chan struct{}, 1)
	}
	return &Alarm{bell: r.bell}
}

// Bell gets a value whenever a [Tick] is due. It is nil if the request has no alarm.
func (r *Request) Bell() <-chan struct{} { return r.bell }

// Set makes the alarm go off after a time, in place of any earlier setting.
func (a *Alarm) Set(after time.Duration) {
	a.due = time.Now().Add(after)
	if a.timer == nil {
		a.timer = time.AfterFunc(after, a.Ring)
	} else {
		a.timer.Reset(after)
	}
}

// Ring causes a tick now. It is the only method that may be called on another goroutine.
func (a *Alarm) Ring() {
	select {
	case a.bell <- struct{}{}:
	default:
	}
}

// HasGoneOff reports true once for each setting whose time has come.
func (a *Alarm) HasGoneOff() bool {
	if a == nil || a.due.IsZero() || time.Now().Before(a.due) {
		return false
	}
	a.due = time.Time{}
	return true
}

// Stop clears the setting. a may be nil.
func (a *Alarm) Stop() {
	if a != nil && a.timer != nil {
		a.timer.Stop()
		a.due = time.Time{}
	}
}
