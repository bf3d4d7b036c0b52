package client

import (
	"context"
	"errors"
	"iter"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2aclient"
	"github.com/a2aproject/a2a-go/v2/a2aclient/agentcard"
	"github.com/a2aproject/a2a-go/v2/a2aext"
	a2agrpc "github.com/a2aproject/a2a-go/v2/a2agrpc/v1"
	"github.com/a2aproject/a2a-go/v2/a2asrv"
)

var sentinelsV2 = []sentinel{
	{"ErrParseError", a2a.ErrParseError},
	{"ErrInvalidRequest", a2a.ErrInvalidRequest},
	{"ErrMethodNotFound", a2a.ErrMethodNotFound},
	{"ErrInvalidParams", a2a.ErrInvalidParams},
	{"ErrInternalError", a2a.ErrInternalError},
	{"ErrServerError", a2a.ErrServerError},
	{"ErrTaskNotFound", a2a.ErrTaskNotFound},
	{"ErrTaskNotCancelable", a2a.ErrTaskNotCancelable},
	{"ErrPushNotificationNotSupported", a2a.ErrPushNotificationNotSupported},
	{"ErrUnsupportedOperation", a2a.ErrUnsupportedOperation},
	{"ErrUnsupportedContentType", a2a.ErrUnsupportedContentType},
	{"ErrInvalidAgentResponse", a2a.ErrInvalidAgentResponse},
	{"ErrUnauthenticated", a2a.ErrUnauthenticated},
	{"ErrUnauthorized", a2a.ErrUnauthorized},
	{"ErrExtendedCardNotConfigured", a2a.ErrExtendedCardNotConfigured},
	{"ErrExtensionSupportRequired", a2a.ErrExtensionSupportRequired},
	{"ErrVersionNotSupported", a2a.ErrVersionNotSupported},
}

// callV2 makes the call with a2a-go 2.
func callV2(ctx context.Context, req Request, rec *recorder) error {
	httpClient := newHTTPClient()
	defer httpClient.CloseIdleConnections()

	// Left to itself, the resolver takes a base URL with a path for the card's own URL.
	wellKnown := agentcard.WithPath(a2asrv.WellKnownAgentCardPath)
	card, err := agentcard.NewResolver(httpClient).Resolve(ctx, req.BaseURL, wellKnown)
	if err != nil {
		return err
	}
	rec.result.Extensions = extensionsV2(card)

	transports := map[string]a2aclient.FactoryOption{
		JSONRPC:  a2aclient.WithJSONRPCTransport(httpClient),
		HTTPJSON: a2aclient.WithRESTTransport(httpClient),
		GRPC:     a2agrpc.WithGRPCTransport(plaintextGRPC),
	}
	interceptors := []a2aclient.CallInterceptor{urlObserverV2{url: &rec.result.URL}}
	if req.Activate {
		interceptors = append(interceptors, a2aext.NewActivator(extensionURI))
	}
	client, err := a2aclient.NewFromCard(ctx, card,
		a2aclient.WithDefaultsDisabled(), transports[req.Binding], a2aclient.WithCallInterceptors(interceptors...))
	if err != nil {
		return err
	}
	if req.Authorization != "" {
		ctx = a2aclient.AttachServiceParams(ctx, a2aclient.ServiceParams{"authorization": {req.Authorization}})
	}
	perform(ctx, sessionV2{client}, req, rec)
	return client.Destroy()
}

// urlObserverV2 notes which interface the SDK chose.
type urlObserverV2 struct {
	a2aclient.PassthroughInterceptor
	url *string
}

func (o urlObserverV2) Before(ctx context.Context, req *a2aclient.Request) (context.Context, any, error) {
	*o.url = req.BaseURL
	return ctx, nil, nil
}

type sessionV2 struct{ client *a2aclient.Client }

func (s sessionV2) send(ctx context.Context, req Request) (a2a.Event, error) {
	return s.client.SendMessage(ctx, sendRequestV2(req))
}

func (s sessionV2) stream(ctx context.Context, req Request) iter.Seq2[a2a.Event, error] {
	return s.client.SendStreamingMessage(ctx, sendRequestV2(req))
}

func (s sessionV2) subscribe(ctx context.Context, taskID string) iter.Seq2[a2a.Event, error] {
	return s.client.SubscribeToTask(ctx, &a2a.SubscribeToTaskRequest{ID: a2a.TaskID(taskID)})
}

func (s sessionV2) get(ctx context.Context, taskID string) (a2a.Event, error) {
	return s.client.GetTask(ctx, &a2a.GetTaskRequest{ID: a2a.TaskID(taskID)})
}

func (s sessionV2) cancel(ctx context.Context, taskID string) (a2a.Event, error) {
	return s.client.CancelTask(ctx, &a2a.CancelTaskRequest{ID: a2a.TaskID(taskID)})
}

func (s sessionV2) extendedCardExtensions(ctx context.Context) ([]string, error) {
	card, err := s.client.GetExtendedAgentCard(ctx, &a2a.GetExtendedAgentCardRequest{})
	if err != nil {
		return nil, err
	}
	return extensionsV2(card), nil
}

func (sessionV2) describeEvent(e a2a.Event) event {
	var status a2a.TaskStatus
	described := event{TaskID: string(e.TaskInfo().TaskID)}
	switch e := e.(type) {
	case *a2a.Task:
		status = e.Status
		described.IsTask = true
		for _, artifact := range e.Artifacts {
			described.Artifacts = append(described.Artifacts, artifactV2(artifact))
		}
	case *a2a.TaskArtifactUpdateEvent:
		described.Artifacts = []Artifact{artifactV2(e.Artifact)}
		described.Append = e.Append
	case *a2a.TaskStatusUpdateEvent:
		status = e.Status
	}
	described.State = string(status.State)
	if status.Message != nil {
		described.Message = &statusMessage{Class: classIn(status.Message.Metadata)}
		for _, part := range status.Message.Parts {
			described.Message.Text += part.Text()
		}
	}
	return described
}

func artifactV2(artifact *a2a.Artifact) Artifact {
	described := Artifact{ID: string(artifact.ID)}
	for _, part := range artifact.Parts {
		described.Parts = append(described.Parts, part.Text())
	}
	return described
}

func (sessionV2) describeError(err error) failure {
	described := failure{Type: sentinelName(err, sentinelsV2), Message: err.Error()}
	if a2aErr, ok := errors.AsType[*a2a.Error](err); ok {
		metadata, _ := a2aErr.ErrorInfo().Value["metadata"].(map[string]string)
		described.Class = metadata[classKey]
	}
	return described
}

func sendRequestV2(req Request) *a2a.SendMessageRequest {
	send := &a2a.SendMessageRequest{Message: a2a.NewMessage(a2a.MessageRoleUser, a2a.NewTextPart(req.Text))}
	send.Message.ID = req.MessageID
	send.Message.TaskID = a2a.TaskID(req.Continues)
	if req.NonBlocking || req.PushURL != "" {
		send.Config = &a2a.SendMessageConfig{ReturnImmediately: req.NonBlocking}
	}
	if req.PushURL != "" {
		send.Config.PushConfig = &a2a.PushConfig{URL: req.PushURL}
	}
	return send
}

func extensionsV2(card *a2a.AgentCard) []string {
	var uris []string
	for _, extension := range card.Capabilities.Extensions {
		uris = append(uris, extension.URI)
	}
	return uris
}
