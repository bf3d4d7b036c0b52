// Package wiretest takes a framed message through its tree in one step, for the tests of the encodings.
package wiretest

import "github.com/a2a-failure/caddy-a2a-failure/internal/a2a"

// Content reads a whole message of a response.
func Content(response *a2a.Response, message []byte) (a2a.Content, error) {
	root, err := response.Call.Dialect.Parse(response, message)
	if err != nil {
		return a2a.Content{}, err
	}
	return a2a.ReadContent(response.Call, root), nil
}

// Patch returns a whole message of a response with a patch.
func Patch(response *a2a.Response, message []byte, patch a2a.Patch) ([]byte, error) {
	root, err := response.Call.Dialect.Parse(response, message)
	if err == nil {
		root, err = patch.Apply(root)
	}
	if err != nil {
		return nil, err
	}
	return response.Call.Dialect.Frame(response, message, root), nil
}
