package config

// Redact keeps a failure's text from the caller, who gets the class, a fixed sentence and a reference to a line in the log.
type Redact struct {
	// If true, the text of `invalid-request` and `policy-refusal` failures is replaced too.
	// Otherwise callers get that text with its secrets masked, since they need it to correct the request.
	All bool `json:"all,omitempty"`
}
