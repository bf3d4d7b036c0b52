package a2ajson

import (
	"bytes"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a"
	"github.com/a2a-failure/caddy-a2a-failure/internal/a2a/tree"
	"github.com/a2a-failure/caddy-a2a-failure/internal/jsonscan"
)

// This file has the ways in which a state, a role and a final flag are written.

const statePrefix = "TASK_STATE_"

type stateName struct {
	name   string
	number uint64
}

// stateNames has the name that the proxy writes before any other for the same state.
var stateNames = []stateName{
	{"working", tree.Working}, {"failed", tree.Failed}, {"completed", tree.Completed}, {"submitted", tree.Submitted},
	{"canceled", tree.Canceled}, {"cancelled", tree.Canceled}, {"rejected", tree.Rejected},
	{"input-required", tree.InputRequired}, {"input_required", tree.InputRequired},
	{"auth-required", tree.AuthRequired}, {"auth_required", tree.AuthRequired},
}

// readState reads a state in any version's form, and returns zero for one that is not known. isPrefixed says that it has ProtoJSON's name.
func readState(raw []byte) (number uint64, isPrefixed bool) {
	name := unquote(raw)
	if name == nil {
		value := gjson.ParseBytes(raw)
		if value.Type == gjson.Number && value.Num == float64(value.Uint()) {
			return value.Uint(), false
		}
		return 0, false
	}
	isPrefixed = len(name) > len(statePrefix) && bytes.EqualFold(name[:len(statePrefix)], []byte(statePrefix))
	if isPrefixed {
		name = name[len(statePrefix):]
	}
	for _, known := range stateNames {
		if len(name) == len(known.name) && bytes.EqualFold(name, []byte(known.name)) {
			return known.number, isPrefixed
		}
	}
	return 0, isPrefixed
}

// stateLike writes a state in the way that the agent has written another, or as the binding does if there is none.
func stateLike(call *a2a.Call, other jsonscan.Value, state uint64) string {
	name := stateNames[slices.IndexFunc(stateNames, func(known stateName) bool { return known.number == state })].name
	isPrefixed := strings.HasPrefix(other.Str, statePrefix) || !other.Exists() && (call.Dialect == REST || call.Version == a2a.V10)
	switch {
	case other.IsNumber():
		return strconv.FormatUint(state, 10)
	case isPrefixed && state == tree.Canceled && call.Version != a2a.V10:
		name = statePrefix + "CANCELLED" // 0.3's protobuf spells it so.
	case isPrefixed:
		name = statePrefix + strings.ToUpper(name)
	case other.Exists() && other.Str == strings.ToUpper(other.Str):
		name = strings.ToUpper(name)
	}
	return jsonscan.Quote(name)
}

// readRole returns zero for a role that is not known.
func readRole(raw []byte) uint64 {
	name := unquote(raw)
	switch {
	case string(raw) == "1", bytes.EqualFold(name, []byte("user")), bytes.EqualFold(name, []byte("ROLE_USER")):
		return tree.User
	case string(raw) == "2", bytes.EqualFold(name, []byte("agent")), bytes.EqualFold(name, []byte("ROLE_AGENT")):
		return tree.Agent
	}
	return 0
}

// saysNotFinal reports whether a status event leaves its stream open. final is the first byte
// of that member, or zero. ProtoJSON leaves a false flag out, and 1.0 has none.
func saysNotFinal(call *a2a.Call, final byte) bool {
	return final == 'f' || final == 0 && call.Dialect == REST && call.Version == a2a.V03
}

var (
	failureSigns = regexp.MustCompile(`(?i)fail|error|exception|traceback|"state"\s*:\s*4`)
	failedState  = regexp.MustCompile(`(?i)"state"\s*:\s*("(task_state_)?failed"|4)`)
	healthySigns = regexp.MustCompile(`"state"\s*:|"artifact(Update)?"\s*:`)
)

// MayHideFailure implements [a2a.Dialect].
func (Binding) MayHideFailure(unread []byte, wasHealthy bool) (mayHide, isHealthy bool) {
	isHealthy = wasHealthy || healthySigns.Match(unread)
	return failedState.Match(unread) || !isHealthy && failureSigns.Match(unread), isHealthy
}
