package task

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/json"
	"net/http"
	"time"
)

// sendHead has bytes where HTTP allows text that is not UTF-8, which a JSON string would alter.
type sendHead struct {
	Saved       time.Time           `json:"saved"`
	Method      string              `json:"method"`
	Host        []byte              `json:"host"`
	URL         []byte              `json:"url"`
	Header      map[string][][]byte `json:"header"`
	Sender      []byte              `json:"sender,omitempty"`
	Route       string              `json:"route,omitempty"`
	Upstream    string              `json:"upstream,omitempty"`
	ContextID   string              `json:"context_id,omitempty"`
	MessageID   string              `json:"message_id,omitempty"`
	Credentials [2]string           `json:"credentials,omitzero"`
	Tally
}

func newSealer(secret string) (cipher.AEAD, error) {
	key, err := hkdf.Key(sha256.New, []byte(secret), nil, "a2a_failure saved send 1", 32)
	if err != nil {
		return nil, err
	}
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}

// seal binds the send to its key, so that it cannot be moved to another task.
func seal(sealer cipher.AEAD, key Key, send Send) ([]byte, error) {
	head := sendHead{
		send.Saved, send.Method, []byte(send.Host), []byte(send.URL), map[string][][]byte{},
		send.Sender, send.Route, send.Upstream, send.ContextID, send.MessageID, send.Credentials, send.Tally,
	}
	for name, values := range send.Header {
		head.Header[name] = nil
		for _, value := range values {
			head.Header[name] = append(head.Header[name], []byte(value))
		}
	}
	plain, err := json.Marshal(head)
	if err != nil {
		return nil, err
	}
	plain = append(append(plain, '\n'), send.Body...)
	return json.Marshal(storedSend{formatVersion, send.Saved, sealer.Seal(nil, nil, plain, []byte(key.Path()))}) //nolint:gosec // This AEAD draws a random nonce itself.
}

func unseal(sealer cipher.AEAD, key Key, data []byte) (*Send, error) {
	stored, err := decodeSend(data)
	if err != nil {
		return nil, err
	}
	plain, err := sealer.Open(nil, nil, stored.Sealed, []byte(key.Path()))
	if err != nil {
		return nil, errOtherSecret
	}
	var head sendHead
	line, body, found := bytes.Cut(plain, []byte{'\n'})
	if !found || json.Unmarshal(line, &head) != nil {
		return nil, ErrDamaged
	}
	send := &Send{
		head.Method, string(head.Host), string(head.URL), http.Header{}, body,
		head.Sender, head.Route, head.Upstream, head.ContextID, head.MessageID, head.Credentials, head.Tally, head.Saved,
	}
	for name, values := range head.Header {
		send.Header[name] = nil
		for _, value := range values {
			send.Header[name] = append(send.Header[name], string(value))
		}
	}
	return send, nil
}
