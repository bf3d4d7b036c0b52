package config

// Redact keeps a failure's words from the caller, who gets its class, a fixed sentence and a reference to a log line.
type Redact struct {
	// If true, the words of `invalid-request` and `policy-refusal` are replaced too. Otherwise they stay, with their secrets masked.
	All bool `json:"all,omitempty"`
}
