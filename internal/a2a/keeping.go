package a2a

// Keeping says how much of a request's body is kept.
type Keeping uint8

const (
	// NotKept means that the body can be sent only once.
	NotKept Keeping = iota
	// NoMemory is NotKept because max_memory was spent.
	NoMemory
	// SoFar means that every byte that has arrived is kept.
	SoFar
	// Whole means that the entire body was kept.
	Whole
)
