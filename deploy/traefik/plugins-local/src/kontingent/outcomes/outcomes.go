// Package outcomes tells the enforcer what became of a request, once its response is over.
package outcomes

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"io"
	"log"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"
)

const attempts = 6

// Config says where to report, and with which token.
type Config struct {
	Address string `json:"address"`
	Token   string `json:"token"`
}

// CreateConfig is called by Traefik.
func CreateConfig() *Config {
	return &Config{}
}

// watcher notes the status, and takes the API's own headers out of the response.
type watcher struct {
	inner    http.ResponseWriter
	status   int
	quantity string
	items    string
}

func (w *watcher) Header() http.Header {
	return w.inner.Header()
}

func (w *watcher) WriteHeader(status int) {
	if w.status == 0 && status >= http.StatusOK {
		w.status = status
		w.quantity = take(w.Header(), "Kontingent-Quantity")
		w.items = take(w.Header(), "Kontingent-Items")
	}
	w.inner.WriteHeader(status)
	if strings.HasPrefix(w.Header().Get("Content-Type"), "text/event-stream") {
		_ = http.NewResponseController(w.inner).Flush()
	}
}

// Write flushes each piece, because Traefik cannot see a plugin's Flush, and a stream must not wait.
func (w *watcher) Write(piece []byte) (int, error) {
	if w.status == 0 {
		w.WriteHeader(http.StatusOK)
	}
	written, err := w.inner.Write(piece)
	_ = http.NewResponseController(w.inner).Flush()
	return written, err
}

func (w *watcher) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	w.status = http.StatusSwitchingProtocols
	return http.NewResponseController(w.inner).Hijack()
}

func take(headers http.Header, name string) string {
	value := strings.Join(headers.Values(name), ", ")
	headers.Del(name)
	return value
}

func (w *watcher) isAmong(statuses string) bool {
	status := strconv.Itoa(w.status)
	return w.status != 0 && (strings.Contains(statuses, status) || strings.Contains(statuses, status[:1]+"xx"))
}

// New is called by Traefik.
func New(_ context.Context, next http.Handler, config *Config, _ string) (http.Handler, error) {
	client := &http.Client{Timeout: 15 * time.Second, Transport: &http.Transport{MaxIdleConnsPerHost: 128}}
	return http.HandlerFunc(func(response http.ResponseWriter, request *http.Request) {
		receipt, unless := take(request.Header, "Kontingent-Receipt"), take(request.Header, "Kontingent-Report-Unless")
		seen := &watcher{inner: response}
		// It also runs if the client abandons a stream, which ends the handler with a panic.
		defer func() {
			if receipt != "" && (seen.quantity != "" || seen.items != "" || !seen.isAmong(unless)) {
				outcome := map[string]interface{}{"receipt": receipt, "status": seen.status, "quantity": seen.quantity, "items": seen.items}
				go report(client, config, outcome)
			}
		}()
		next.ServeHTTP(seen, request)
	}), nil
}

// report tries again for half a minute, which is safe because a repeat changes nothing.
func report(client *http.Client, config *Config, outcome map[string]interface{}) {
	body, _ := json.Marshal(outcome)
	for attempt := 0; attempt < attempts; attempt++ {
		time.Sleep(time.Duration((1<<attempt)-1) * time.Second / 2)
		request, err := http.NewRequest(http.MethodPost, config.Address, bytes.NewReader(body))
		if err != nil {
			break
		}
		request.Header.Set("Authorization", "Bearer "+config.Token)
		if response, err := client.Do(request); err == nil {
			_, _ = io.Copy(io.Discard, response.Body)
			_ = response.Body.Close()
			if response.StatusCode < http.StatusInternalServerError {
				return
			}
		}
	}
	log.Print("kontingent: an outcome could not be reported")
}
