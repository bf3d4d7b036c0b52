package framework

import (
	"bufio"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"
)

// Operation is a way to have an agent do a task.
type Operation string

// Poll is a send that returns at once, and then gets until the task ends.
const (
	Send   Operation = "send"
	Stream Operation = "stream"
	Poll   Operation = "poll"
)

// The pause between gets doubles, so that many tasks can be polled through a long wait.
const firstPollPause, maxPollPause = 50 * time.Millisecond, time.Second

// dialect is how an A2A version spells its JSON-RPC calls.
type dialect struct {
	send, stream, get string
	// message takes an id and a text.
	message     string
	nonBlocking string
}

var dialects = map[string]dialect{
	"0.3": {
		send: "message/send", stream: "message/stream", get: "tasks/get",
		message: `"message":{"kind":"message","messageId":%q,"role":"user","parts":[{"kind":"text","text":%q}]}`,
		// FastA2A answers a configuration that has no acceptedOutputModes with a 500.
		nonBlocking: `,"configuration":{"blocking":false,"acceptedOutputModes":["text/plain"]}`,
	},
	"1.0": {
		send: "SendMessage", stream: "SendStreamingMessage", get: "GetTask",
		message:     `"message":{"messageId":%q,"role":"ROLE_USER","parts":[{"text":%q}]}`,
		nonBlocking: `,"configuration":{"returnImmediately":true}`,
	},
}

// Call sends a plain ASCII prompt to the agent behind baseURL, and follows the task to its end.
// With an error, the outcome is what was seen until then.
func (a Agent) Call(ctx context.Context, baseURL string, operation Operation, prompt string) (*Outcome, error) {
	return a.CallIn(ctx, baseURL, operation, prompt, "")
}

// CallIn is Call for a message that names a context, unless contextID is empty.
func (a Agent) CallIn(ctx context.Context, baseURL string, operation Operation, prompt, contextID string) (*Outcome, error) {
	d := dialects[a.Version]
	outcome := new(Outcome)
	method := d.send
	params := fmt.Sprintf(d.message, rand.Text(), prompt)
	if contextID != "" {
		params = strings.Replace(params, "{", fmt.Sprintf(`{"contextId":%q,`, contextID), 1)
	}
	switch operation {
	case Stream:
		method = d.stream
	case Poll:
		params += d.nonBlocking
	}
	err := a.post(ctx, baseURL, method, params, outcome)
	polls := operation == Poll || a.NeverBlocks
	for pause := firstPollPause; polls && err == nil && outcome.running(); pause = min(2*pause, maxPollPause) {
		select {
		case <-time.After(pause):
			err = a.post(ctx, baseURL, d.get, fmt.Sprintf(`"id":%q`, outcome.TaskIDs[0]), outcome)
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	return outcome, err
}

// post makes one JSON-RPC call, and adds each message of its answer to outcome.
func (a Agent) post(ctx context.Context, baseURL, method, params string, outcome *Outcome) error {
	body := fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":%q,"params":{%s}}`, method, params)
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, baseURL+a.RPC, strings.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("A2A-Version", a.Version)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	outcome.Header = response.Header

	if !strings.HasPrefix(response.Header.Get("Content-Type"), "text/event-stream") {
		document, err := io.ReadAll(response.Body)
		return errors.Join(err, outcome.add(document))
	}
	// These servers write each event's data on one line.
	lines := bufio.NewScanner(response.Body)
	lines.Buffer(nil, 1<<20)
	for lines.Scan() {
		if data, ok := strings.CutPrefix(lines.Text(), "data:"); ok {
			if err := outcome.add([]byte(data)); err != nil {
				return err
			}
		}
	}
	return lines.Err()
}
