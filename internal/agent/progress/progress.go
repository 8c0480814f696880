// Package progress serves Kubeflow's progress protocol on loopback. transformers' Trainer and Kubeflow's SDK post to it
// as soon as they find its variables.
package progress

import (
	"crypto/rand"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"math"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
)

// The variables by which a program finds the server.
const (
	URLEnv   = "KUBEFLOW_TRAINER_SERVER_URL"
	TokenEnv = "KUBEFLOW_TRAINER_SERVER_TOKEN"
)

// Host is where the server listens.
const Host = "127.0.0.1"

const maxBodyBytes = 64 << 10

// Serve starts a server, and returns its URL. With hostNetwork, other pods share the loopback interface. So it takes
// any free port, and accepts only the token that it writes to tokenFile.
func Serve(tokenFile string, receive func(*protocol.Progress)) (string, error) {
	token := rand.Text()
	if err := os.WriteFile(tokenFile, []byte(token), 0o644); err != nil {
		return "", err
	}
	listener, err := net.Listen("tcp", Host+":0")
	if err != nil {
		return "", err
	}
	server := &http.Server{
		ReadTimeout: 10 * time.Second, MaxHeaderBytes: 16 << 10, ErrorLog: log.New(io.Discard, "", 0),
		Handler: http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
			if subtle.ConstantTimeCompare([]byte(request.Header.Get("Authorization")), []byte("Bearer "+token)) != 1 {
				http.Error(w, "send the header Authorization: Bearer TOKEN, with the token in the file that $"+TokenEnv+" names", http.StatusUnauthorized)
				return
			}
			body, err := io.ReadAll(http.MaxBytesReader(w, request.Body, maxBodyBytes))
			if err != nil {
				http.Error(w, fmt.Sprintf("%v; send at most %d bytes", err, maxBodyBytes), http.StatusRequestEntityTooLarge)
				return
			}
			progress, err := Parse(body)
			if err != nil {
				http.Error(w, err.Error(), http.StatusBadRequest)
				return
			}
			receive(progress)
			w.Header().Set("Content-Type", "application/json")
			_, _ = io.WriteString(w, "{}\n")
		}),
	}
	go func() { _ = server.Serve(listener) }()
	return "http://" + listener.Addr().String() + "/status", nil
}

// Parse reads a posted body. Scripts send fractions where the protocol has whole numbers, and numbers where it has strings.
func Parse(body []byte) (*protocol.Progress, error) {
	var posted struct {
		TrainerStatus *struct {
			Percentage       *float64 `json:"progressPercentage"`
			RemainingSeconds *float64 `json:"estimatedRemainingSeconds"`
			Metrics          []struct {
				Name  string          `json:"name"`
				Value json.RawMessage `json:"value"`
			} `json:"metrics"`
		} `json:"trainerStatus"`
	}
	if err := json.Unmarshal(body, &posted); err != nil {
		return nil, err
	}
	status := posted.TrainerStatus
	if status == nil {
		return nil, errors.New(`trainerStatus is missing; send {"trainerStatus": {"progressPercentage": 45}}`)
	}
	progress := &protocol.Progress{Percentage: whole(status.Percentage), RemainingSeconds: whole(status.RemainingSeconds)}
	for _, metric := range status.Metrics {
		var value string
		if json.Unmarshal(metric.Value, &value) != nil {
			value = string(metric.Value)
		}
		progress.Metrics = append(progress.Metrics, protocol.Metric{Name: metric.Name, Value: value})
	}
	return progress, progress.Check()
}

func whole(number *float64) *int32 {
	if number == nil {
		return nil
	}
	return new(int32(min(max(*number, math.MinInt32), math.MaxInt32)))
}
