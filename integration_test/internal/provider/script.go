package provider

import (
	"sync"
	"time"
)

// Fault is a way for a model call to go wrong.
type Fault string

// Each provider reports these in its own words.
const (
	RateLimit     Fault = "rate limit"
	SpentCredit   Fault = "spent credit"
	LongPrompt    Fault = "long prompt"
	ContentFilter Fault = "content filter"
	BadKey        Fault = "bad key"
	ServerError   Fault = "500"
	BadGateway    Fault = "502"
	Overload      Fault = "overload"
	Reset         Fault = "reset"
	Cut           Fault = "cut midway"
	SafetyStop    Fault = "safety stop"
	TokenLimit    Fault = "token limit"
	// ToolLoop asks for the tool again and again, until the framework gives up.
	ToolLoop Fault = "tool loop"
)

// Only Gemini has these.
const (
	MinuteQuota Fault = "quota for a minute"
	DayQuota    Fault = "quota for a day"
)

// Answer is the text of a healthy answer.
const Answer = "Hello from the mock provider."

// Script says how the runs for one prompt are answered. The zero value answers each at once.
// A run is a model call that follows the user's message, with those that follow its tool calls.
type Script struct {
	Fault Fault
	// Runs limits Fault to that many first runs, and Until to the time before it. Zero sets no limit.
	Runs  int
	Until time.Time
	// Outage limits Fault to that long after its first time, however late a busy agent gets there.
	Outage time.Duration
	// Tool has each run call the agent's tool before it is answered or fails.
	Tool bool
	// ToolName and ToolArguments, which are JSON, replace those of the agents' own tool.
	ToolName, ToolArguments string
	// Pause is the time before each word of an answer but the first, whether or not it is streamed.
	Pause time.Duration
}

// Counts is what has happened for one prompt.
type Counts struct {
	// Runs includes the retries that a model client makes of a run's first call.
	Runs int
	// Faults is the number of model calls that were answered with the fault.
	Faults int
	// ToolCalls is the number of times that the agent ran its tool.
	ToolCalls int
}

// Prompt is a text to send to an agent, which selects a [Script].
type Prompt struct {
	Text string

	token  string
	script Script

	mu     sync.Mutex
	counts Counts
	// conversation is the latest model call that ended in this prompt.
	conversation string
}

// Counts returns the counts so far.
func (p *Prompt) Counts() Counts {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.counts
}

// Conversation returns the body of the latest model call that ended in this prompt.
func (p *Prompt) Conversation() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.conversation
}

// next counts a model call, and decides its answer.
func (p *Prompt) next(body []byte, afterTool bool) (fault Fault, callTool bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	s := p.script
	p.conversation = string(body)
	if !afterTool {
		p.counts.Runs++
		if s.Tool {
			return "", true
		}
	}
	if s.Fault == "" || s.Runs > 0 && p.counts.Runs > s.Runs || !s.Until.IsZero() && !time.Now().Before(s.Until) {
		return "", false
	}
	if s.Outage > 0 && p.counts.Faults == 0 {
		p.script.Until = time.Now().Add(s.Outage)
	}
	p.counts.Faults++
	return s.Fault, s.Fault == ToolLoop
}

func (p *Prompt) countToolCall() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.counts.ToolCalls++
}
