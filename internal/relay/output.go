package relay

import (
	"cmp"
	"errors"
	"net/http"
	"sync"

	"github.com/a2a-failure/caddy-a2a-failure/classify"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/attempt"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/reply"
	"github.com/a2a-failure/caddy-a2a-failure/internal/stage"
	"github.com/a2a-failure/caddy-a2a-failure/internal/transport"
)

// output is the caller's response. It implements [transport.Output].
//
// Timers write to it too, and so does reverse_proxy's flush. Each method therefore holds the lock from its start to its end.
type output struct {
	// lock also guards the live request, which outer handlers read when the headers are sent.
	lock  sync.Locker
	reply reply.Reply
	// response is the one that the latest event was from.
	response *stage.Response
	// isEventOpen says that the latest event came without its blank line.
	isEventOpen bool
	silence     silence
}

func (o *output) init(w http.ResponseWriter, exchange *transport.Exchange) {
	o.lock = &exchange.Request.Mutex
	o.reply.Init(w, &exchange.Call)
	o.silence.started = exchange.Started()
}

// show makes a response the one whose headers the caller gets, if it has had none. It needs the lock.
func (o *output) show(response *stage.Response) {
	o.reply.Attempts = response.Attempts
	o.reply.Runs = response.Runs
	o.reply.RetryAfter = cmp.Or(response.RetryAfter, o.reply.RetryAfter)
	if response == o.response {
		return
	}
	o.response = response
	if response.Status == 0 {
		o.reply.BeginWithout(response.Header)
	} else {
		o.reply.Begin(&response.Response)
	}
}

// showEvent is show for an event that the caller is about to get.
func (o *output) showEvent(event *stage.Event) {
	isNewResponse := event.Response != o.response
	o.show(event.Response)
	if isNewResponse || event.FaultStatus != 0 {
		o.closeEvent()
	}
	if len(event.Failures) == 1 && (event.Response.Call.Operation != a2a.List || event.Failures[0].IsError) {
		o.reply.RetryAfter = event.Failures[0].Wait
	}
}

// closeEvent lets something follow an event that has come without its blank line. It needs the lock.
func (o *output) closeEvent() {
	if o.isEventOpen {
		o.isEventOpen = false
		o.reply.EndEvent()
	}
}

var errNotCarried = errors.New("the caller's response cannot carry the event as it is")

// write sends an event. It fails with errNotCarried, or because the caller has left.
func (o *output) write(event *stage.Event) error {
	o.lock.Lock()
	defer o.lock.Unlock()
	o.showEvent(event)
	if !o.reply.Carries(&event.Event) {
		return errNotCarried
	}
	o.reply.Write(&event.Event)
	o.isEventOpen = event.IsOpen && event.Response.Format == frame.Events
	o.noteSent(event)
	return o.reply.Err()
}

// fail ends the response with an error of the proxy's own.
func (o *output) fail(event *stage.Event) stage.Ending {
	o.lock.Lock()
	defer o.lock.Unlock()
	o.silence.stop()
	o.showEvent(event)
	call := event.Response.Call
	if event.Fault == classify.ConnectionLost && o.reply.IsEventStream() && !call.Dialect.ReportsCuts(call) {
		o.reply.OpenEventStream()
		return stage.Aborted
	}
	o.reply.Fail(a2a.Fault{Failure: event.Failures[0], Status: event.FaultStatus})
	return stage.Complete
}

func (o *output) end(event *stage.Event) {
	o.lock.Lock()
	defer o.lock.Unlock()
	o.silence.stop()
	o.show(event.Response)
	switch event.Ending {
	case stage.Complete:
		o.reply.Close(event.Response.Trailers)
	case stage.CompleteWithoutTrailers:
		o.reply.CloseAfterCut()
	case stage.CallerLeft:
		o.reply.Abandon(attempt.StatusCallerLeft)
	case stage.NoResponse:
		o.reply.LeaveToCaddy()
	}
}

func (o *output) close() {
	o.lock.Lock()
	defer o.lock.Unlock()
	o.silence.stop()
	o.reply.EndBatch()
}

// Inform implements [transport.Output].
func (o *output) Inform(status int, header http.Header) {
	o.lock.Lock()
	defer o.lock.Unlock()
	o.reply.Inform(status, header)
}

// StartBatch implements [transport.Output].
func (o *output) StartBatch(size int) {
	o.lock.Lock()
	defer o.lock.Unlock()
	o.reply.StartBatch(size)
}

// EndBatch implements [transport.Output].
func (o *output) EndBatch() {
	o.lock.Lock()
	defer o.lock.Unlock()
	o.reply.EndBatch()
}

// Flush implements [transport.Output].
func (o *output) Flush() {
	o.lock.Lock()
	defer o.lock.Unlock()
	o.reply.Flush()
}

// Committed implements [transport.Output].
func (o *output) Committed() bool {
	o.lock.Lock()
	defer o.lock.Unlock()
	return o.reply.Committed()
}
