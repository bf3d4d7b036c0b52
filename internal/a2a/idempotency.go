package a2a

// The idempotency extension is a2a-rust's, as the failure extension is.
const (
	IdempotencyURI = "https://a2a-rust.com/extensions/idempotency/v1"
	// IdempotencyKey holds the key in a message's metadata.
	IdempotencyKey = "a2a-rust.com/idempotency-key"
)
