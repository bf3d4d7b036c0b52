// Package provider is a mock of OpenAI's, Anthropic's and Gemini's model APIs on loopback.
// A token in the prompt selects a script, so any number of cases can share one server and one agent.
package provider

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync"
)

// The providers' names.
const (
	OpenAI    = "openai"
	Anthropic = "anthropic"
	Gemini    = "gemini"
)

// Server is a running mock.
type Server struct {
	// Addr is its ip:port.
	Addr string

	server *httptest.Server

	mu      sync.Mutex
	prompts map[string]*Prompt
}

// Start serves on a free loopback port until [Server.Close].
func Start() *Server {
	s := &Server{prompts: make(map[string]*Prompt)}
	mux := http.NewServeMux()
	mux.Handle("POST /v1/chat/completions", s.model(openAI{}))
	mux.Handle("POST /v1/messages", s.model(anthropic{}))
	mux.Handle("POST /v1beta/models/{call}", s.model(gemini{}))
	mux.HandleFunc("POST /tool", func(w http.ResponseWriter, r *http.Request) {
		if prompt, _ := s.read(w, r); prompt != nil {
			prompt.countToolCall()
			_, _ = io.WriteString(w, "recorded")
		}
	})
	s.server = httptest.NewServer(mux)
	s.Addr = s.server.Listener.Addr().String()
	return s
}

// Close stops the server.
func (s *Server) Close() {
	s.server.CloseClientConnections()
	s.server.Close()
}

var tokenPattern = regexp.MustCompile(`script_\d+`)

// Prompt returns a new prompt that is answered by script.
func (s *Server) Prompt(script Script) *Prompt {
	s.mu.Lock()
	defer s.mu.Unlock()
	token := fmt.Sprint("script_", len(s.prompts))
	s.prompts[token] = &Prompt{Text: "Help me with " + token, token: token, script: script}
	return s.prompts[token]
}

// read returns a request's body and the last prompt in it. If there is none, it answers the request.
func (s *Server) read(w http.ResponseWriter, r *http.Request) (prompt *Prompt, body []byte) {
	body, err := io.ReadAll(r.Body)
	if tokens := tokenPattern.FindAll(body, -1); err == nil && len(tokens) > 0 {
		s.mu.Lock()
		prompt = s.prompts[string(tokens[len(tokens)-1])]
		s.mu.Unlock()
	}
	if prompt == nil {
		http.Error(w, "mock provider: the request names no script", http.StatusBadRequest)
	}
	return prompt, body
}

func (s *Server) model(api format) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		prompt, body := s.read(w, r)
		if prompt == nil {
			return
		}
		var request struct {
			Stream             bool
			Messages, Contents []json.RawMessage
		}
		err := json.Unmarshal(body, &request)
		messages := request.Messages
		if messages == nil {
			messages = request.Contents
		}
		if err != nil || len(messages) == 0 {
			http.Error(w, "mock provider: the request has no messages", http.StatusBadRequest)
			return
		}
		fault, callTool := prompt.next(body, api.isToolResult(string(messages[len(messages)-1])))
		answer := turn{fault: fault}
		if callTool {
			answer.toolName = cmp.Or(prompt.script.ToolName, "record")
			answer.toolArguments = cmp.Or(prompt.script.ToolArguments, fmt.Sprintf(`{"token":%q}`, prompt.token))
		}
		streamed := request.Stream || strings.HasSuffix(r.URL.Path, ":streamGenerateContent")
		respond(w, r, api, answer, streamed, prompt.script.Pause)
	}
}
