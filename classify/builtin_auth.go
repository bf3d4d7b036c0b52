package classify

// authRules tell the caller's missing rights from the agent's own.
var authRules = []builtinRule{
	{
		name: "caller-unauthenticated", class: InvalidRequest, skipStatuses: []int{401, 403},
		about:           "The agent says that the caller must authenticate",
		match:           []string{"@logIn"},
		unless:          []string{ownCall + "|@key|configured|proxy|noauth|git|smtp|registry|command|cli|run|browser|" + statusOf("400", "401", "407")},
		examples:        []string{"Authentication required"},
		counterExamples: []string{"MCP server: authentication required"},
	},
	{
		name: "caller-unauthorized", class: PolicyRefusal, skipStatuses: []int{401, 403},
		about: "The agent says that the caller is not allowed",
		match: []string{
			"authorization failed|authorisation failed|authorization required|authorization denied|authorisation denied",
			"caller|client|you ~ not authorized|not authorised|not allowed|not permitted|not have permission|not have access ~ skill|agent|task|assistant",
		},
		unless:          []string{ownCall + "|@key|oauth|" + statusOf("401", "403")},
		examples:        []string{"Authorization failed"},
		counterExamples: []string{"GitHub: authorization failed"},
	},
	{
		name: "credentials", class: Internal, skipStatuses: []int{401, 403},
		about: "The agent's own key or permission is missing, wrong or expired",
		match: []string{
			"@key ~ @invalid|@missing|@expired|@notFound",
			"no > @key",
			"token + @expired|invalid & !page token|continuation token|confirmation token",
			"@unauthorized|UnrecognizedClient|invalid_grant|invalid_auth|EACCES",
			"password + @invalid|rejected|@expired & !@media",
		},
		unless: []string{
			"@rateLimit ~ @exceeded",
		},
		examples:        []string{"Incorrect API key provided: sk-abc. Try again later.", "An error occurred (AccessDeniedException)"},
		counterExamples: []string{"Rate limit reached for this API key"},
	},
}
