package main

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/a2a-failure/caddy-a2a-failure/integration_test/internal/client"
)

const rateLimitedOnce = "once fail Error code: 429 - {'code': 'rate_limit_exceeded'}"

// pollLimit is when a caller gives up on a task that does not end.
const pollLimit = 3 * time.Second

// polling returns a look at a task that is polled.
func (d demo) polling(script string) func(context.Context, string) (string, error) {
	return func(ctx context.Context, url string) (string, error) { return d.poll(ctx, url, script) }
}

func (d demo) poll(ctx context.Context, url, script string) (string, error) {
	giveUp := time.Now().Add(pollLimit)
	messageID, taskID, err := d.startTask(ctx, url, script)
	if err != nil {
		return "", err
	}
	get := client.Request{SDK: sdk, Binding: client.JSONRPC, BaseURL: url, Operation: client.Get, TaskID: taskID}
	for ticks := time.Tick(50 * time.Millisecond); ; <-ticks {
		result, err := client.Call(ctx, get, nil)
		switch {
		case err != nil:
			return "", err
		case !slices.Equal(result.TaskIDs, []string{taskID}):
			return "", fmt.Errorf("a get of task %s showed %q: %s", taskID, result.TaskIDs, result.Error)
		case result.State == "completed":
			return d.withRuns(ctx, messageID, []string{result.State, "same task id"})
		case !isUnderWay(result.State):
			return d.withRuns(ctx, messageID, describe(result))
		case time.Now().After(giveUp):
			return d.withRuns(ctx, messageID, []string{"still " + result.State})
		}
	}
}

// startTask tries again if the first run was so quick that it failed before the send was answered.
func (d demo) startTask(ctx context.Context, url, script string) (messageID, taskID string, err error) {
	for range 10 {
		messageID = rand.Text()
		taskID, state, err := sendWithoutBlocking(ctx, url, messageID, script)
		if err != nil {
			return "", "", err
		}
		if runs, err := d.agent.Runs(ctx, messageID); err != nil || runs == 1 && isUnderWay(state) {
			return messageID, taskID, err
		}
	}
	return "", "", errors.New("no send was answered while its task was under way")
}

func sendWithoutBlocking(ctx context.Context, url, messageID, script string) (taskID, state string, err error) {
	body := fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":"message/send","params":{"configuration":{"blocking":false},`+
		`"message":{"kind":"message","messageId":%q,"role":"user","parts":[{"kind":"text","text":%q}]}}}`, messageID, script)
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url+"/rpc", strings.NewReader(body))
	if err != nil {
		return "", "", err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", "", err
	}
	var answer struct {
		Result struct {
			ID     string
			Status struct{ State string }
		}
	}
	err = json.NewDecoder(response.Body).Decode(&answer)
	return answer.Result.ID, answer.Result.Status.State, errors.Join(err, response.Body.Close())
}

func isUnderWay(state string) bool { return state == "submitted" || state == "working" }
