package integration

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	a2apb "github.com/a2aproject/a2a-go/v2/a2apb/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
)

// behindForwardAuth deploys an agent that does not keep users apart. The token "ann.1" is one of the user ann's.
func behindForwardAuth(t *testing.T, options string) deployment {
	auth := startMock(t, func(w http.ResponseWriter, r *http.Request) {
		if user, _, isToken := strings.Cut(r.Header.Get("X-Token"), "."); isToken {
			w.Header().Set("X-User", user)
		}
	})
	d := deployment{sdk: "go-2", agent: startAgent(t, "go-2")}
	forwardAuth := fmt.Sprintf("forward_auth %s {\nuri /verify\ncopy_headers X-User\n}\na2a_failure {", auth)
	d.proxy = startCaddy(t, strings.Replace(d.caddyfile(options, d.agent.HTTP, d.agent.GRPC), "a2a_failure {", forwardAuth, 1))
	return d
}

func (d deployment) postAs(t *testing.T, token, body string, headers ...string) reply {
	return do(t, "POST", d.proxy.URL+"/billing/rpc", body, append(append(headers, "X-Token", token), modernHeaders...)...)
}

func (d deployment) invokeAs(t *testing.T, token string, request *a2apb.SendMessageRequest) (taskID string, err error) {
	answer := new(a2apb.SendMessageResponse)
	ctx := metadata.AppendToOutgoingContext(modernContext(t), "x-token", token)
	err = dial(t, d.proxy.Addr, insecure.NewCredentials()).Invoke(ctx, sendMessage, request, answer)
	return answer.GetTask().GetId(), err
}

func TestCallerKeepsUsersApartAndTheirTokensTogether(t *testing.T) {
	t.Parallel()
	d := behindForwardAuth(t, "deduplicate\ncaller {header.X-User}")
	for _, send := range []func(id, script string) string{keyedSend, modernSend} {
		id := rand.Text()
		anns, _ := taskOfAnswer(d.postAs(t, "ann.1", send(id, "ok")))
		again, _ := taskOfAnswer(d.postAs(t, "ann.2", send(id, "ok")))
		equal(t, "the task of a resend with a new token", again, cmp.Or(anns, "some task"))
		equal(t, "runs", runs(t, d.agent, id), 1)

		for _, token := range []string{"bob.1", "nobody"} {
			others, state := taskOfAnswer(d.postAs(t, token, send(id, "ok"), "X-User", "ann"))
			equal(t, token+" has a task of its own", others != anns && state == "TASK_STATE_COMPLETED", true)
		}
		equal(t, "runs with the others'", runs(t, d.agent, id), 3)
	}

	id := rand.Text()
	anns, _ := taskOfAnswer(d.postAs(t, "ann.1", keyedSend(id, "ok")))
	overGRPC, err := d.invokeAs(t, "ann.3", keyedProto(t, id, "ok"))
	must(t, err)
	equal(t, "over gRPC", overGRPC, anns)
}

func TestWithNoIdentityAKeyIsRefusedToOtherCredentials(t *testing.T) {
	t.Parallel()
	d, id := behindForwardAuth(t, "deduplicate"), rand.Text()
	anns, _ := taskOfAnswer(d.postAs(t, "ann.1", keyedSend(id, "ok")))

	bobs := d.postAs(t, "bob.1", keyedSend(id, "ok")).body
	contains(t, bobs, "-32602", "other credentials", classMember("invalid-request"))
	equal(t, "bob was shown the task", strings.Contains(bobs, anns), false)
	_, err := d.invokeAs(t, "bob.1", keyedProto(t, id, "ok"))
	contains(t, describe(err), "InvalidArgument", "class:invalid-request")
	awaitLog(t, d.proxy, "other credentials", "`caller`")
	equal(t, "refusals", metric(t, d.proxy, "repeats_total", `result="other_caller"`), 2)

	overGRPC, err := d.invokeAs(t, "ann.1", keyedProto(t, id, "ok"))
	must(t, err)
	equal(t, "ann's task over gRPC", overGRPC, anns)
	equal(t, "runs", runs(t, d.agent, id), 1)
}

func TestARepeatMayCarryTheCookiesOfTheFirstAnswer(t *testing.T) {
	t.Parallel()
	process, id := startAgent(t, "go-2"), rand.Text()
	proxy := startCaddy(t, site("deduplicate", process.HTTP+" {\nlb_policy cookie\n}"))
	first := do(t, "POST", proxy.URL+"/rpc", keyedSend(id, "ok"), modernHeaders...)
	cookie, _, _ := strings.Cut(first.Header.Get("Set-Cookie"), ";")
	contains(t, cookie, "lb=")
	taskID, _ := taskOfAnswer(first)
	contains(t, do(t, "POST", proxy.URL+"/rpc", keyedSend(id, "ok"), append([]string{"Cookie", cookie}, modernHeaders...)...).body, taskID)
	equal(t, "runs", runs(t, process, id), 1)
}

func TestHeadersThatChangeWithEachAttemptAreNoCredentials(t *testing.T) {
	t.Parallel()
	d := behindForwardAuth(t, "deduplicate")
	for _, send := range []func(id, script string) string{keyedSend, modernSend} {
		id := rand.Text()
		for _, name := range strings.Fields(`X-Envoy-Attempt-Count X-Retry-Count Amz-Sdk-Request X-Request-Start X-Datadog-Trace-Id
			Newrelic X-Amz-Cf-Id X-Azure-Ref X-Kong-Request-Id`) {
			equal(t, name, d.postAs(t, "ann.1", send(id, "ok"), name, rand.Text()).outcome(), "success")
		}
		equal(t, "runs", runs(t, d.agent, id), 1)
	}
}

func TestGRPCsOwnRetryIsARepeat(t *testing.T) {
	t.Parallel()
	d, id := behindForwardAuth(t, "deduplicate"), rand.Text()
	// This gateway loses the first answer, and says UNAVAILABLE in its place.
	var attempts atomic.Int64
	var lastAttempt atomic.Value
	inner := dial(t, d.proxy.Addr, insecure.NewCredentials())
	gateway := serveGRPC(t, func(_ any, stream grpc.ServerStream) error {
		request, answer := new(a2apb.SendMessageRequest), new(a2apb.SendMessageResponse)
		header, _ := metadata.FromIncomingContext(stream.Context())
		lastAttempt.Store(strings.Join(header.Get("grpc-previous-rpc-attempts"), ""))
		err := stream.RecvMsg(request)
		if err == nil {
			err = inner.Invoke(metadata.NewOutgoingContext(stream.Context(), header), sendMessage, request, answer)
		}
		if err != nil || attempts.Add(1) == 1 {
			return cmp.Or(err, status.Error(codes.Unavailable, "lost"))
		}
		return stream.SendMsg(answer)
	})
	const retries = `{"methodConfig":[{"name":[{}],"retryPolicy":{"maxAttempts":2,"initialBackoff":"0.01s","maxBackoff":"0.01s","backoffMultiplier":1,"retryableStatusCodes":["UNAVAILABLE"]}}]}`
	conn, err := grpc.NewClient(gateway, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithDefaultServiceConfig(retries))
	must(t, err)
	defer func() { _ = conn.Close() }()
	request := keyedProto(t, id, "ok")
	request.Message.Metadata = nil
	must(t, conn.Invoke(modernContext(t), sendMessage, request, new(a2apb.SendMessageResponse)))
	equal(t, "attempts before the last", fmt.Sprint(lastAttempt.Load()), "1")
	equal(t, "runs", runs(t, d.agent, id), 1)
}

func TestAGRPCCallerWhoseDeadlinePassesGetsItsTaskOnAResend(t *testing.T) {
	t.Parallel()
	d, id := behindForwardAuth(t, "deduplicate"), rand.Text()
	conn := dial(t, d.proxy.Addr, insecure.NewCredentials())
	request, answer := keyedProto(t, id, "held ok"), new(a2apb.SendMessageResponse)
	hurried, cancel := context.WithTimeout(modernContext(t), 2*time.Second)
	defer cancel()
	equal(t, "the first call", status.Code(conn.Invoke(hurried, sendMessage, request, answer)), codes.DeadlineExceeded)

	// A resend that gives up too lets the first send's own deadline pass at the agent, if the agent was told of one.
	hurried, cancel = context.WithTimeout(modernContext(t), time.Second/2)
	defer cancel()
	equal(t, "the second call", status.Code(conn.Invoke(hurried, sendMessage, request, answer)), codes.DeadlineExceeded)

	must(t, d.agent.Release(testContext(t), id))
	must(t, conn.Invoke(modernContext(t), sendMessage, request, answer))
	equal(t, "the task", answer.GetTask().GetStatus().GetState(), a2apb.TaskState_TASK_STATE_COMPLETED)
	equal(t, "runs", runs(t, d.agent, id), 1)
}
