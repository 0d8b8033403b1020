// Kafka's own validation of OAuth tokens. A token with the scope `hosted` also needs the SASL extension by which a
// hosted service finds the customer's cluster.

import java.io.IOException;
import javax.security.auth.callback.Callback;
import javax.security.auth.callback.UnsupportedCallbackException;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerExtensionsValidatorCallback;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerValidatorCallbackHandler;

public class HostedValidator extends OAuthBearerValidatorCallbackHandler {
    @Override
    public void handle(Callback[] callbacks) throws IOException, UnsupportedCallbackException {
        for (Callback callback : callbacks) {
            if (callback instanceof OAuthBearerExtensionsValidatorCallback sent
                    && sent.token().scope().contains("hosted")
                    && !"lkc-1".equals(sent.inputExtensions().map().get("logicalCluster"))) {
                sent.error("logicalCluster", "there is no such cluster");
                return;
            }
        }
        super.handle(callbacks);
    }
}
