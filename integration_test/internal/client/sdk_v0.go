package client

import (
	"context"
	"errors"
	"iter"

	"github.com/a2aproject/a2a-go/a2a"
	"github.com/a2aproject/a2a-go/a2aclient"
	"github.com/a2aproject/a2a-go/a2aclient/agentcard"
	"github.com/a2aproject/a2a-go/a2aext"
)

var sentinelsV0 = []sentinel{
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
	{"ErrAuthenticatedExtendedCardNotConfigured", a2a.ErrAuthenticatedExtendedCardNotConfigured},
}

// callV0 makes the call with a2a-go 0.3.
func callV0(ctx context.Context, req Request, rec *recorder) error {
	httpClient := newHTTPClient()
	defer httpClient.CloseIdleConnections()

	card, err := agentcard.NewResolver(httpClient).Resolve(ctx, req.BaseURL)
	if err != nil {
		return err
	}
	rec.result.Extensions = extensionsV0(card)

	transports := map[string]a2aclient.FactoryOption{
		JSONRPC: a2aclient.WithJSONRPCTransport(httpClient),
		GRPC:    a2aclient.WithGRPCTransport(plaintextGRPC),
	}
	interceptors := []a2aclient.CallInterceptor{urlObserverV0{url: &rec.result.URL}}
	if req.Activate {
		interceptors = append(interceptors, a2aext.NewActivator(extensionURI))
	}
	if req.Authorization != "" {
		interceptors = append(interceptors, a2aclient.NewStaticCallMetaInjector(a2aclient.CallMeta{"authorization": {req.Authorization}}))
	}
	client, err := a2aclient.NewFromCard(ctx, card, a2aclient.WithConfig(a2aclient.Config{Polling: req.NonBlocking}),
		a2aclient.WithDefaultsDisabled(), transports[req.Binding], a2aclient.WithInterceptors(interceptors...))
	if err != nil {
		return err
	}
	perform(ctx, sessionV0{client}, req, rec)
	return client.Destroy()
}

// urlObserverV0 notes which interface the SDK chose.
type urlObserverV0 struct {
	a2aclient.PassthroughInterceptor
	url *string
}

func (o urlObserverV0) Before(ctx context.Context, req *a2aclient.Request) (context.Context, error) {
	*o.url = req.BaseURL
	return ctx, nil
}

type sessionV0 struct{ client *a2aclient.Client }

func (s sessionV0) send(ctx context.Context, req Request) (a2a.Event, error) {
	return s.client.SendMessage(ctx, sendParamsV0(req))
}

func (s sessionV0) stream(ctx context.Context, req Request) iter.Seq2[a2a.Event, error] {
	return s.client.SendStreamingMessage(ctx, sendParamsV0(req))
}

func (s sessionV0) subscribe(ctx context.Context, taskID string) iter.Seq2[a2a.Event, error] {
	return s.client.ResubscribeToTask(ctx, &a2a.TaskIDParams{ID: a2a.TaskID(taskID)})
}

func (s sessionV0) get(ctx context.Context, taskID string) (a2a.Event, error) {
	return s.client.GetTask(ctx, &a2a.TaskQueryParams{ID: a2a.TaskID(taskID)})
}

func (s sessionV0) cancel(ctx context.Context, taskID string) (a2a.Event, error) {
	return s.client.CancelTask(ctx, &a2a.TaskIDParams{ID: a2a.TaskID(taskID)})
}

func (s sessionV0) extendedCardExtensions(ctx context.Context) ([]string, error) {
	card, err := s.client.GetAgentCard(ctx)
	if err != nil {
		return nil, err
	}
	return extensionsV0(card), nil
}

func (sessionV0) describeEvent(e a2a.Event) event {
	var status a2a.TaskStatus
	described := event{TaskID: string(e.TaskInfo().TaskID)}
	switch e := e.(type) {
	case *a2a.Task:
		status = e.Status
		described.IsTask = true
		for _, artifact := range e.Artifacts {
			described.Artifacts = append(described.Artifacts, artifactV0(artifact))
		}
	case *a2a.TaskArtifactUpdateEvent:
		described.Artifacts = []Artifact{artifactV0(e.Artifact)}
		described.Append = e.Append
	case *a2a.TaskStatusUpdateEvent:
		status = e.Status
	}
	described.State = string(status.State)
	if status.Message != nil {
		described.Message = &statusMessage{Class: classIn(status.Message.Metadata)}
		for _, part := range status.Message.Parts {
			if text, ok := part.(a2a.TextPart); ok {
				described.Message.Text += text.Text
			}
		}
	}
	return described
}

func artifactV0(artifact *a2a.Artifact) Artifact {
	described := Artifact{ID: string(artifact.ID)}
	for _, part := range artifact.Parts {
		text, _ := part.(a2a.TextPart)
		described.Parts = append(described.Parts, text.Text)
	}
	return described
}

func (sessionV0) describeError(err error) failure {
	described := failure{Type: sentinelName(err, sentinelsV0), Message: err.Error()}
	if a2aErr, ok := errors.AsType[*a2a.Error](err); ok {
		described.Class = classIn(a2aErr.Details)
	}
	return described
}

func sendParamsV0(req Request) *a2a.MessageSendParams {
	params := &a2a.MessageSendParams{Message: a2a.NewMessage(a2a.MessageRoleUser, a2a.TextPart{Text: req.Text})}
	params.Message.ID = req.MessageID
	params.Message.TaskID = a2a.TaskID(req.Continues)
	if req.PushURL != "" {
		// Over gRPC, a configuration that leaves Blocking out does not block.
		params.Config = &a2a.MessageSendConfig{Blocking: new(true), PushConfig: &a2a.PushConfig{URL: req.PushURL}}
	}
	return params
}

func extensionsV0(card *a2a.AgentCard) []string {
	var uris []string
	for _, extension := range card.Capabilities.Extensions {
		uris = append(uris, extension.URI)
	}
	return uris
}
