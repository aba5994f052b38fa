// Package ratelimitfields moves headers from the request to the response. On an admission,
// forwardAuth hands the enforcer's headers to the upstream only.
package ratelimitfields

import (
	"context"
	"net/http"
)

// Config names the headers to move.
type Config struct {
	Names []string `json:"names"`
}

// CreateConfig is called by Traefik.
func CreateConfig() *Config {
	return &Config{}
}

// New is called by Traefik.
func New(_ context.Context, next http.Handler, config *Config, _ string) (http.Handler, error) {
	return http.HandlerFunc(func(response http.ResponseWriter, request *http.Request) {
		for _, name := range config.Names {
			if value := request.Header.Get(name); value != "" {
				response.Header().Set(name, value)
				request.Header.Del(name)
			}
		}
		next.ServeHTTP(response, request)
	}), nil
}
