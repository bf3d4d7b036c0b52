package cardpatch

import (
	"maps"
	"strings"

	"github.com/a2a-failure/caddy-a2a-failure/internal/jsonscan"
)

// This file has the form of A2A 1.0, section 8.4.1. It follows protobuf's field presence: a field
// with its default value is left out, unless it is required or optional, and a message that is set stays.

// message has the fields of a protobuf message, by their JSON names. Nil is a value that is copied as it is.
type message map[string]field

type field struct {
	// of is the field's type, or that of its elements or its map's values.
	of    message
	isMap bool
	// keepsDefault says that the field is required or optional, or is a Struct.
	keepsDefault bool
}

// fields returns a message with these fields, and with others that are not messages.
func fields(keepingDefault, droppingDefault string, nested message) message {
	m := message{}
	for name := range strings.FieldsSeq(keepingDefault) {
		m[name] = field{keepsDefault: true}
	}
	for name := range strings.FieldsSeq(droppingDefault) {
		m[name] = field{}
	}
	maps.Copy(m, nested)
	return m
}

var (
	specRequirements = field{of: message{"schemes": {of: fields("", "list", nil), isMap: true}}}

	specFlows = message{
		"authorizationCode": {of: fields("authorizationUrl tokenUrl scopes", "refreshUrl pkceRequired", nil)},
		"clientCredentials": {of: fields("tokenUrl scopes", "refreshUrl", nil)},
		"deviceCode":        {of: fields("deviceAuthorizationUrl tokenUrl scopes", "refreshUrl", nil)},
		"implicit":          {of: fields("", "authorizationUrl refreshUrl scopes", nil)},
		"password":          {of: fields("", "tokenUrl refreshUrl scopes", nil)},
	}
	specScheme = message{
		"apiKeySecurityScheme":        {of: fields("location name", "description", nil)},
		"httpAuthSecurityScheme":      {of: fields("scheme", "description bearerFormat", nil)},
		"oauth2SecurityScheme":        {of: fields("", "description oauth2MetadataUrl", message{"flows": {of: specFlows}})},
		"openIdConnectSecurityScheme": {of: fields("openIdConnectUrl", "description", nil)},
		"mtlsSecurityScheme":          {of: fields("", "description", nil)},
	}
	specCard = fields("name description version documentationUrl iconUrl defaultInputModes defaultOutputModes", "", message{
		"supportedInterfaces": {of: fields("url protocolBinding protocolVersion", "tenant", nil), keepsDefault: true},
		"provider":            {of: fields("url organization", "", nil)},
		"capabilities": {of: fields("streaming pushNotifications extendedAgentCard", "", message{
			"extensions": {of: fields("params", "uri description required", nil)},
		})},
		"securitySchemes":      {of: specScheme, isMap: true},
		"securityRequirements": specRequirements,
		"skills": {
			of:           fields("id name description tags", "examples inputModes outputModes", message{"securityRequirements": specRequirements}),
			keepsDefault: true,
		},
	})
)

// appendForm appends the form of a message in canonical JSON.
func (m message) appendForm(out []byte, object jsonscan.Value) []byte {
	if m == nil || !object.IsObject() {
		return append(out, object.Raw...)
	}
	out = append(out, '{')
	for name, value := range object.Members {
		if f, known := m[name]; known && f.isPresent(value) {
			out = f.appendForm(append(separated(out), `"`+name+`":`...), value)
		}
	}
	return append(out, '}')
}

func (f field) isPresent(value jsonscan.Value) bool {
	isMessage := f.of != nil && !f.isMap && value.IsObject()
	return !value.IsNull() && (f.keepsDefault || isMessage || value.HasContent() && value.Raw != "false")
}

func (f field) appendForm(out []byte, value jsonscan.Value) []byte {
	if isCollection := value.IsArray() || f.isMap && value.IsObject(); f.of == nil || !isCollection {
		return f.of.appendForm(out, value)
	}
	out = append(out, value.Raw[0])
	for entry := value.Cursor(); entry.Next(); {
		out = separated(out)
		if value.IsObject() {
			out = append(append(out, entry.RawName()...), ':')
		}
		out = f.of.appendForm(out, entry.Value())
	}
	return append(out, value.Raw[len(value.Raw)-1])
}

// separated adds a comma, unless an object or an array has just been opened.
func separated(out []byte) []byte {
	if last := out[len(out)-1]; last == '{' || last == '[' {
		return out
	}
	return append(out, ',')
}
