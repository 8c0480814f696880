package agents

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"slices"
	"strings"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trainyard-dev/trainyard/internal/agent/protocol"
	"github.com/trainyard-dev/trainyard/internal/controller/kube"
	api "github.com/trainyard-dev/trainyard/pkg/apis/trainyard/v1alpha1"
)

const (
	// maxReviews is how many TokenReviews are under way at once, which leaves most of the controller's share of the API server to its jobs.
	maxReviews = 8
	// A pod's token is reviewed at most connectRate times a second, after a burst.
	connectRate, connectBurst = 0.2, 5
)

// One answer for every bad token, so that a stranger learns nothing of which pods exist.
var errUnauthenticated = protocol.Refuse(protocol.Unauthenticated, "the token is not that of a TrainJob's pod")

// authenticate returns the pod that a token is bound to. It asks the API server only about a token that names a
// job's pod by its UID, so a stranger's tokens cost no requests.
func (s *Server) authenticate(ctx context.Context, token, host string) (identity, error) {
	name, uid := claimedPod(token)
	pod, job := &corev1.Pod{}, &api.TrainJob{}
	if s.cluster.Children.Get(ctx, name, pod, client.UnsafeDisableDeepCopy) != nil || pod.UID != uid || !kube.MadeForJob(pod, "Job") {
		return identity{}, errUnauthenticated
	}
	who := identity{job: kube.OwnerKey(pod), jobUID: types.UID(pod.Labels[api.JobUIDLabel]), podUID: pod.UID, pod: pod.Name, node: pod.Spec.NodeName}
	if s.cluster.Cache.Get(ctx, who.job, job, client.UnsafeDisableDeepCopy) != nil || job.UID != who.jobUID {
		return identity{}, errUnauthenticated
	}
	// Someone else who names the pod uses up only their own allowance.
	if !s.connects.of(string(uid) + host).Allow() {
		return identity{}, protocol.Refuse(protocol.TooFrequent, "the pod connects too often")
	}
	review, err := s.review(ctx, token)
	if err != nil {
		return identity{}, protocol.Refuse(protocol.Unavailable, "the controller can't review the token: %v", err)
	}
	boundToPod := slices.Equal(review.User.Extra[serviceaccount.PodUIDKey], []string{string(uid)})
	if !review.Authenticated || !slices.Contains(review.Audiences, protocol.TokenAudience) || !boundToPod {
		return identity{}, errUnauthenticated
	}
	return who, nil
}

// claimedPod reads a token without checking its signature. For one that can't be read it returns no name.
func claimedPod(token string) (client.ObjectKey, types.UID) {
	var claims struct {
		Kubernetes struct {
			Namespace string
			Pod       struct {
				Name string
				UID  types.UID
			}
		} `json:"kubernetes.io"`
	}
	if parts := strings.Split(token, "."); len(parts) == 3 {
		if payload, err := base64.RawURLEncoding.DecodeString(parts[1]); err == nil {
			_ = json.Unmarshal(payload, &claims)
		}
	}
	return client.ObjectKey{Namespace: claims.Kubernetes.Namespace, Name: claims.Kubernetes.Pod.Name}, claims.Kubernetes.Pod.UID
}

func (s *Server) review(ctx context.Context, token string) (authenticationv1.TokenReviewStatus, error) {
	ctx, cancel := context.WithTimeout(ctx, untrustedLifetime-time.Second)
	defer cancel()
	select {
	case s.reviews <- struct{}{}:
		defer func() { <-s.reviews }()
	case <-ctx.Done():
		return authenticationv1.TokenReviewStatus{}, ctx.Err()
	}
	review := &authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: token, Audiences: []string{protocol.TokenAudience}}}
	err := s.cluster.Writer.Review(ctx, review)
	return review.Status, err
}
