package a2ajson

import (
	"bytes"
	"net/http"
	"regexp"
	"sync"

	"github.com/tidwall/gjson"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/frame"
	"github.com/a2a-failure/caddy-a2a-failure/internal/jsonscan"
)

// The places that matter in a request.
const (
	atEnvelope jsonscan.Mark = iota + 1
	atJSONRPC
	atMethod
	atRequestID
	atParams
	atParamsID
	atParamsTaskID
	atSentMessage
	atSentID
	atMessageID
	atNamedContext
	atSentRole
	atSentParts
	atSentContent
	atContinuedTask
	atConfiguration
	atPushConfig
	atHistoryLength
	atRemaining
	atMeters
	atKey
	atBlocking
	atReturnImmediately
	atTenant
	atListedContext
	atReference
	atUnknownMember
)

const (
	// maxID bounds an id that is kept to be repeated.
	maxID = 4 << 10
)

// A send's route may have a body of either binding.
var jsonRPCRequest, routedRequest = requestSchema("params."), requestSchema("params.", "")

// requestSchema has a call's parameters under each of the prefixes.
func requestSchema(prefixes ...string) *jsonscan.Schema {
	schema := new(jsonscan.Schema)
	schema.Add("", atEnvelope)
	schema.Add("jsonrpc", atJSONRPC)
	schema.Add("method", atMethod)
	schema.Add("id", atRequestID)
	schema.Add("params", atParams)
	schema.Add("params.id", atParamsID)
	schema.Add("params.taskId", atParamsTaskID)
	schema.Add("params.contextId", atListedContext)
	schema.Add("params.pushNotification", atPushConfig) // 0.1 has it here.
	for _, params := range prefixes {
		for _, message := range []string{params + "message", params + "request"} {
			schema.Add(message, atSentMessage)
			schema.Add(message+".taskId", atContinuedTask)
			schema.Add(message+".contextId", atNamedContext)
			schema.Add(message+".referenceTaskIds.#", atReference)
			schema.At(message+".metadata").Key(a2a.BudgetKey).Add(a2a.RemainingMember, atRemaining)
			schema.At(message+".metadata").Key(a2a.BudgetKey).Add(a2a.MetersMember, atMeters)
			schema.At(message+".metadata").Key(a2a.IdempotencyKey).Add("", atKey)
			if params == "" {
				schema.Add(message+".messageId", atSentID)
				schema.Add(message+".role", atSentRole)
				schema.Add(message+".parts", atSentParts)
				schema.Add(message+".content", atSentContent)
			} else {
				schema.Add(message+".messageId", atMessageID)
			}
		}
		schema.Add(params+"tenant", atTenant)
		schema.Add(params+"configuration", atConfiguration)
		schema.Add(params+"configuration.historyLength", atHistoryLength)
		schema.Add(params+"configuration.blocking", atBlocking)
		schema.Add(params+"configuration.returnImmediately", atReturnImmediately)
		for _, name := range []string{"pushNotification", "pushNotificationConfig", "taskPushNotificationConfig"} {
			schema.Add(params+"configuration."+name, atPushConfig)
		}
	}
	schema.AddOthers(atUnknownMember)
	return schema
}

// requestReader implements [a2a.RequestReader].
type requestReader struct {
	call    a2a.Call
	scanner jsonscan.Scanner
	seen    uint32 // a bit for each mark
	foreign bool
	// method is the method that the body names, if A2A has that method.
	method method
	// hasParams says that params is an object, and protoRole that the message's role is written ROLE_….
	hasParams, protoRole bool
	// blocking is the first byte of the member "blocking". hasConfiguration says that the request has a configuration, which could have that member.
	blocking         byte
	hasConfiguration bool
	// paramsID and paramsTaskID are params.id and params.taskId. Which of them names the task depends on the method.
	paramsID, paramsTaskID string
	hasParamsTaskID        bool
	listedContext          string
}

// ReadRequest implements [a2a.Dialect].
func (b Binding) ReadRequest(call a2a.Call, _ http.Header, _ *frame.Limits) a2a.RequestReader {
	schema := jsonRPCRequest
	if b != JSONRPC {
		if call.Method == "" {
			return nil
		}
		schema = routedRequest
	}
	r := requestReaders.Get().(*requestReader)
	*r = requestReader{call: call, scanner: r.scanner}
	r.scanner.Reset(schema, r)
	return r
}

var mentionsPush = regexp.MustCompile(`(?i)push_?notification`)

var requestReaders = sync.Pool{New: func() any { return new(requestReader) }}

func (*requestReader) Stop() {}

func (r *requestReader) Close() { requestReaders.Put(r) }

func (r *requestReader) Scan(p []byte) {
	if r.foreign && r.call.StatedVersion == "" { // An unknown method's id may yet come.
		return
	}
	err := r.scanner.Scan(p)
	r.identify()
	if err != nil && r.call.SeeksToEnd {
		r.call.HasPush = r.call.HasPush || mentionsPush.Match(p) // A lenient agent may read on.
	}
	if r.call.Operation == "" && (err != nil || r.scanner.Complete()) {
		r.foreign = true
	}
}

func (r *requestReader) saw(mark jsonscan.Mark) bool { return r.seen&(1<<mark) != 0 }

// identify takes the binding, the operation and the version from the body so far.
func (r *requestReader) identify() {
	call := &r.call
	routed := sendRoutes[r.call.Method]
	// Model providers' messages have a role and content too.
	isBareMessage := r.saw(atSentParts) && (r.saw(atSentID) || r.saw(atSentRole)) || r.saw(atSentContent) && (r.saw(atSentID) || r.protoRole)
	if routed != "" {
		call.Dialect = REST
		if r.saw(atJSONRPC) || r.hasParams && !isBareMessage {
			call.Dialect = JSONRPC
		}
	}
	switch {
	case call.Dialect == JSONRPC && r.method.operation != "":
		call.Operation = r.method.operation
		call.Version = r.method.version
		// A server may go by the route, and run the agent on any call there that has a message.
		if routed != "" && !call.Operation.Sends() && r.saw(atSentMessage) {
			call.Operation = routed
			call.Ambiguous = true
		}
	case call.Dialect == REST && isBareMessage:
		call.Operation = routed
	}
}

func (r *requestReader) Call() (a2a.Call, a2a.Recognition) {
	call := r.call
	operation := call.Operation
	if !operation.Sends() {
		call.References = nil
		call.ContextID = ""
	}
	if operation == a2a.List {
		call.ContextID = r.listedContext
	}
	// MCP has methods of these names, which name the task differently.
	isMCP := r.hasParamsTaskID && call.Version == a2a.V03 && (operation == a2a.Get || operation == a2a.Cancel || operation == a2a.List)
	switch {
	case (r.foreign || isMCP) && call.StatedVersion == "":
		return call, a2a.NotA2A
	case r.foreign, isMCP:
		if !r.saw(atJSONRPC) && !r.saw(atMethod) {
			call.Dialect = REST
		}
		return call.WithUnknownMethod(), a2a.Recognised
	case operation == "" && r.saw(atUnknownMember) && !r.saw(atMethod) && !r.saw(atParams) && !r.saw(atSentMessage):
		return call, a2a.Unlikely // It has a member that JSON-RPC does not, and none yet that it does.
	case operation == "":
		return call, a2a.Undecided
	case (operation == a2a.ReadPushConfig || operation == a2a.ChangePushConfig) && (call.Version == a2a.V10 || r.hasParamsTaskID):
		call.TaskID = r.paramsTaskID // Here params.id is the config's.
	case call.Version == a2a.V01, !operation.Sends() && r.paramsID != "":
		call.TaskID = r.paramsID
		call.Bound = true
	}
	if call.Version == a2a.V10 {
		call.ReturnsAtOnce = call.ReturnsAtOnce || r.blocking == 'f'
	} else {
		// ProtoJSON leaves a false one out.
		call.ReturnsAtOnce = r.blocking == 'f' || r.blocking != 't' && r.hasConfiguration && call.Dialect == REST
	}
	if call.Dialect != REST {
		call.TenantPath = ""
	}
	call.Bound = call.Bound || r.hasParamsTaskID
	call.Ambiguous = call.Ambiguous || !r.scanner.Complete()
	return call, a2a.Recognised
}

// Begin implements [jsonscan.Visitor].
func (r *requestReader) Begin(mark jsonscan.Mark, _ int64, first byte) int {
	if r.saw(mark) && mark != atUnknownMember && mark != atReference {
		r.call.Ambiguous = true
	}
	if mark != atSentParts && mark != atSentContent || first == '[' {
		r.seen |= 1 << mark
	}
	switch mark {
	case atEnvelope:
		r.foreign = first != '{' && r.call.Operation == ""
	case atJSONRPC, atSentParts, atSentContent, atUnknownMember:
		return 0
	case atParams:
		r.hasParams = first == '{'
	case atPushConfig, atContinuedTask:
		// Go by presence, since the value may be too long to keep.
		r.call.Bound = r.call.Bound || first != 'n' && (mark == atPushConfig || first != '"')
		r.call.HasPush = r.call.HasPush || mark == atPushConfig && first != 'n'
	case atHistoryLength:
		r.call.TrimsHistory = r.call.TrimsHistory || first != 'n'
	case atParamsTaskID:
		r.hasParamsTaskID = first != 'n'
	case atKey:
		r.call.HasKey = true
	case atMeters:
		r.call.IsMetered = r.call.IsMetered || first != 'n'
	case atConfiguration:
		r.hasConfiguration = first == '{'
	case atBlocking:
		r.blocking = first
	case atReturnImmediately:
		r.call.ReturnsAtOnce = first == 't'
	}
	if first == '{' || first == '[' {
		return 0
	}
	return maxID
}

// End implements [jsonscan.Visitor].
func (r *requestReader) End(mark jsonscan.Mark, _ int64, raw []byte) {
	switch mark {
	case atMethod:
		r.method = jsonRPCMethods[string(unquote(raw))]
		r.foreign = r.method.operation == "" && r.call.Method == ""
	case atSentRole:
		r.protoRole = bytes.HasPrefix(raw, []byte(`"ROLE_`))
	case atRequestID:
		r.call.RequestID = string(raw)
	case atParamsID:
		r.paramsID = string(unquote(raw))
	case atParamsTaskID:
		r.paramsTaskID = string(unquote(raw))
	case atContinuedTask:
		if string(raw) != `""` && string(raw) != "null" {
			r.call.TaskID = string(unquote(raw))
			r.call.Bound = true
		}
	case atSentID, atMessageID:
		r.call.MessageID = string(unquote(raw))
	case atNamedContext:
		r.call.ContextID = string(unquote(raw))
		r.call.NamesContext = string(raw) != `""` && string(raw) != "null"
	case atListedContext:
		r.listedContext = string(unquote(raw))
	case atReference:
		r.call.AddReference(unquote(raw))
	case atKey:
		r.call.Key = string(unquote(raw))
	case atHistoryLength:
		r.call.HistoryLength = int(gjson.ParseBytes(raw).Int())
	case atTenant:
		r.call.Tenant = string(unquote(raw))
	case atRemaining:
		r.call.ReadRemaining(gjson.ParseBytes(raw))
	}
}

// unquote returns the text of a raw JSON string, or nil for any other value.
func unquote(raw []byte) []byte {
	if len(raw) < 2 || raw[0] != '"' {
		return nil
	}
	for _, c := range raw {
		if c == '\\' {
			return []byte(gjson.ParseBytes(raw).Str)
		}
	}
	return raw[1 : len(raw)-1]
}
