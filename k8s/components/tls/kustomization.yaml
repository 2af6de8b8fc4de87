# TLS, from a Secret `tls` with tls.crt, tls.key and ca.crt. List this component last: it patches what came before.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {labelSelector: "app.kubernetes.io/component in (server, learner)"}
    patch: |
      - op: add
        path: /spec/template/spec/volumes/-
        value: {name: tls, secret: {secretName: tls, defaultMode: 0440}}
      - op: add
        path: /spec/template/spec/containers/0/volumeMounts/-
        value: {name: tls, mountPath: /secrets/tls, readOnly: true}
  - target: {labelSelector: app.kubernetes.io/component=server}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --tls-cert=/secrets/tls/tls.crt}
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --tls-key=/secrets/tls/tls.key}
  - target: {labelSelector: app.kubernetes.io/component=learner}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --listen.tls-cert=/secrets/tls/tls.crt}
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --listen.tls-key=/secrets/tls/tls.key}
  # Clients get the authority's certificate, and not the key.
  - target: {labelSelector: stepwire/client=true}
    patch: |
      - op: add
        path: /spec/template/spec/volumes/-
        value: {name: ca, secret: {secretName: tls, items: [{key: ca.crt, path: ca.crt}]}}
      - op: add
        path: /spec/template/spec/containers/0/volumeMounts/-
        value: {name: ca, mountPath: /secrets/ca, readOnly: true}
      - op: add
        path: /spec/template/spec/containers/0/env/-
        value: {name: STEPWIRE_TLS_CA, value: /secrets/ca/ca.crt}
